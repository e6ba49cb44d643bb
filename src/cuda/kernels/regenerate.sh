#!/bin/sh
# Rewrites each PTX file of the project from the .cu file beside it. Use nvcc 12.0: a driver loads
# PTX only from its own version of CUDA or an older one.
set -eu
cd "$(dirname "$0")/../../.."
for source in src/cuda/kernels/kernels.cu examples/heat_gpu/step.cu shmem-tests/cuda/user.cu; do
    "${NVCC:-nvcc}" -ptx -arch=compute_60 -O2 --fmad=false -I src/cuda/kernels "$source" -o "${source%.cu}.ptx"
done
