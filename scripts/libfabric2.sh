#!/bin/sh
# Prints the folder of conda-forge's libfabric 2.x, which it installs in the target directory first.
# If it cannot, it prints nothing, says that the version is skipped, and fails only when CI is set.
set -eu
cd "$(dirname "$0")/.."
prefix=$(realpath -m "${CARGO_TARGET_DIR:-target}")/libfabric2
if [ ! -e "$prefix/lib/libfabric.so.1" ]; then
    if ! command -v micromamba >/dev/null; then
        reason="micromamba, which would install it in $prefix, is missing"
        [ -z "${CI:-}" ] || { echo "libfabric 2.x must be tested when CI is set, but $reason" >&2 && exit 1; }
        echo "SKIPPED libfabric 2.x: $reason" >&2
        exit 0
    fi
    echo "Installing libfabric 2.x in $prefix with micromamba" >&2
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge 'libfabric>=2,<3' >&2
fi
echo "$prefix/lib"
