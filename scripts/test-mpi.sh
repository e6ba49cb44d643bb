#!/bin/sh
# Builds the `mpi` feature against MPICH and against Open MPI, and tests it under both launchers.
# Needs Debian's mpich, libmpich-dev, openmpi-bin, libopenmpi-dev and libclang-dev.
set -eu
cd "$(dirname "$0")/.."

for flavour in mpich openmpi; do
    MPICC=$(command -v "mpicc.$flavour") || {
        echo "mpicc.$flavour is missing: see the top of $0" >&2
        exit 2
    }
    export MPICC
    # The bindings are not rebuilt when MPICC changes.
    cargo clean --quiet -p mpi-sys
    # With the packages and features of `make test`, only what depends on MPI is built again.
    set -- --workspace --features rayon,mpi
    cargo build "$@" --example with_mpi --test mpi --test manual
    cargo test "$@" --test mpi
done
