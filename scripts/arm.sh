#!/usr/bin/env bash
# Builds the Rust and C tests for aarch64, and runs them on one host under qemu-user.
# With arguments, runs `cargo test` with those instead.
#
# Tests start themselves and other programs again, so the kernel must know the emulator. It is
# registered in a user namespace of this script's own, which needs Linux 6.7 and changes nothing outside.
set -euo pipefail
cd "$(dirname "$0")/.."
triple=aarch64-unknown-linux-gnu
tools=$(realpath -m "${CARGO_TARGET_DIR:-target}")/arm-tools

if [ ! -d "$(rustc --print target-libdir --target $triple)" ]; then
    if [ ! -x "$tools/rust/bin/rustc" ]; then
        command -v micromamba >/dev/null || { echo "run \`rustup target add $triple\` first" >&2 && exit 1; }
        echo "Rust has no $triple here. Installing conda-forge's in $tools/rust with micromamba" >&2
        micromamba create --quiet --yes --prefix "$tools/rust" --channel conda-forge \
            rust=1.94.0 "rust-std-$triple=1.94.0"
    fi
    # That is one release too old, but it has what we use of 1.95 as unstable features.
    export RUSTC=$tools/rust/bin/rustc RUSTC_BOOTSTRAP=1 RUSTC_OVERRIDE_VERSION_STRING=1.95.0
    export RUSTFLAGS='-Zcrate-attr=feature(cfg_select,cold_path) -Awarnings'
fi

# `make install`, `oshcc` and the tests call these, while build scripts still link for this machine.
rm -rf "${tools:?}/bin"
mkdir -p "$tools/bin"
ln -sf "$(command -v aarch64-linux-gnu-gcc)" "$tools/bin/cc"
ln -sf "$(command -v aarch64-linux-gnu-g++)" "$tools/bin/c++"
ln -sf "$(command -v aarch64-linux-gnu-strip)" "$tools/bin/strip"
ln -sf "$(command -v ld.lld)" "$tools/bin/aarch64-linux-gnu-ld.lld"
export PATH=$tools/bin:$PATH CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=gcc
export CARGO_BUILD_TARGET=$triple QEMU_LD_PREFIX=/usr/aarch64-linux-gnu SYMHEAP_TEST_ONE_HOST=1
# The emulator keeps a record of every page that is mapped.
export SHMEM_SYMMETRIC_SIZE=1g

if [ $# = 0 ]; then
    for test in arrays atomics c_exit c_routines c_symmetry collective_rules collectives irregular \
        locks memory messages ordering phases rank_order rayon rma signals teams threads values workload; do
        set -- "$@" --test $test
    done
    set -- "$@" --
    while read -r name; do set -- "$@" --skip "$name"; done < <(grep '^[a-z]' scripts/arm-skipped.txt)
fi

# shellcheck disable=SC2016 # The inner shell expands them.
exec unshare --user --map-root-user --mount sh -ec '
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
    exec cargo test --no-fail-fast --package shmem-tests "$@"' sh "$@"
