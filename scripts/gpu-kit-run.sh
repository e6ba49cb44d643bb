#!/bin/sh
# The `run` of a folder that gpu-kit.sh has filled.
#
#   run [FILTER...]   the tests of device memory, on this machine's GPU
#   run bench         the benchmarks; it needs nvcc, and NVSHMEM_HOME for the peer
set -eu
kit=$(realpath "$(dirname "$0")")
export LD_LIBRARY_PATH="$kit/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
nvidia-smi --list-gpus
if [ "${1:-}" != bench ]; then
    SYMHEAP_TEST_GPU=$kit exec "$kit/bin/tests" "$@"
fi

echo "== symheap"
nvcc -O2 -I"$kit/include" "$kit/host_api.cu" -L"$kit/lib" -lsymheap -o "$kit/bin/ours"
"$kit/bin/symheap" run -n 2 "$kit/bin/ours"
for memory in host device; do
    "$kit/bin/symheap" bench put get --fabric --memory $memory --sizes 1M,16M,256M --verify
done
echo "== NVSHMEM"
peer=${NVSHMEM_HOME:?set it to the folder that has the include and lib of NVSHMEM}
nvcc -O2 -DNVSHMEM -rdc=true -arch=native -I"$peer/include" "$kit/host_api.cu" \
    -L"$peer/lib" -l:libnvshmem_host.so.3 -lnvshmem_device -o "$kit/bin/theirs"
LD_LIBRARY_PATH="$peer/lib:$LD_LIBRARY_PATH" NVSHMEM_REMOTE_TRANSPORT=none \
    timeout 120 "$kit/bin/symheap" run -n 2 "$kit/bin/theirs"
