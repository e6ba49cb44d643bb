#!/bin/sh
# Fills a folder with all that the tests and benchmarks on a real GPU need. It may be carried to another
# machine, which needs no Rust: run `DIR/run` there.
#
#   gpu-kit.sh DIR
set -eu
kit=$(realpath -m "${1:?usage: $0 DIR}")
cd "$(dirname "$0")/.."
cargo=${CARGO:-cargo}
target=${CARGO_TARGET_DIR:-target}

make -s install DESTDIR= PREFIX="$kit" PROFILE=release
rm "$kit"/lib/*.a
built=$("$cargo" test --release -p shmem-tests --test cuda --no-run 2>&1) || { echo "$built" >&2 && exit 1; }
cp "$(echo "$built" | sed -n 's|.*(\(.*/deps/cuda-[0-9a-f]*\))$|\1|p')" "$kit/bin/tests"
"$cargo" build --release -p shmem-tests -p symheap --example heat_gpu
cp "$target/release/examples/heat_gpu" "$kit/bin"
"$kit/bin/oshcc" shmem-tests/c/device.c -o "$kit/bin/device"
cp benches/gpu/host_api.cu "$kit"
cp scripts/gpu-kit-run.sh "$kit/run"

# libfabric, with the libraries that it needs beside the C library's own.
fabric=$(PATH=$PATH:/sbin ldconfig -p | sed -n 's|.*libfabric.so.1 .*=> ||p' | head -n 1)
for library in "${fabric:?libfabric is missing}" $(ldd "$fabric" | sed -n 's|.*=> \(/[^ ]*\).*|\1|p' | grep -v '/lib[cm]\.so'); do
    cp -L "$library" "$kit/lib"
done
strip "$kit/bin/tests" "$kit/bin/heat_gpu" "$kit/bin/symheap" "$kit"/lib/libsymheap.so.0
