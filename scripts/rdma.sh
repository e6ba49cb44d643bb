#!/bin/bash
# Runs tests on libfabric's `verbs` provider, in one boot of the machine that rdma-guest emulates.
# All is built outside it, and nothing tells symheap which provider to use.
#
#   rdma.sh          every kind of traffic on each type of endpoint, and a stopped target
#   rdma.sh --all    also the tests of the Rust and C interfaces, two rails, atomics, a killed PE,
#                    libfabric 2.x, and the choice of a device
set -euo pipefail
cd "$(dirname "$0")/.."
case ${1:-} in
'' | --all) all=${1:-} ;;
*) echo "usage: $0 [--all]" >&2 && exit 2 ;;
esac

skip() {
    [ -z "$all${CI:-}" ] || { echo "the tests on verbs cannot run: $1" >&2 && exit 1; }
    echo "SKIPPED the tests on verbs: $1" >&2
    exit 0
}
[ "$(uname -m)" = x86_64 ] || skip "the emulated machine runs this one's programs, and is x86-64"
for tool in qemu-system-x86_64 busybox cpio apt-get; do
    command -v "$tool" >/dev/null || skip "$tool is missing"
done

# The brief form has the features and the profile of `make test`, so that nothing is built again. An
# optimised build runs many times faster in the guest.
interface=(rma atomics signals ordering one_sided locks phases messages)
options=(--workspace --features rayon --message-format json-render-diagnostics)
selection=(--test rdma)
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
programs=$target/debug
if [ -n "$all" ]; then
    options+=(--release)
    selection+=(--bins --example heat "${interface[@]/#/--test=}")
    programs=$target/release
    export GUEST_SECONDS=${GUEST_SECONDS:-5400}
fi
built=$("${CARGO:-cargo}" build "${options[@]}" "${selection[@]}")
binary() { grep -o "\"executable\":\"[^\"]*/deps/$1-[0-9a-f]*\"" <<<"$built" | cut -d'"' -f4; }
rdma=$(binary rdma)

# step NAME=VALUE... COMMAND...: adds a command to those that the guest runs.
steps=
step() { steps+=$(printf '%q ' step "$@")$'\n'; }
# on_both_endpoints NAME=VALUE... COMMAND...
on_both_endpoints() { step "$@" && step SYMHEAP_ENDPOINT=msg "$@"; }

on_both_endpoints "$rdma" every_kind_of_traffic
step "$rdma" while_their_target_is_stopped

if [ -n "$all" ]; then
    step SYMHEAP_ENDPOINT=msg "$rdma" while_their_target_is_stopped
    on_both_endpoints "$rdma" --skip every_kind_of_traffic --skip while_their_target_is_stopped
    # In the guest, these three take longer than a job's time limit.
    too_long=(--skip every_byte_is_there --skip plain_updates_under_the_lock --skip a_flood_meets)
    for name in "${interface[@]}"; do step "$(binary "$name")" "${too_long[@]}"; done
    built=$("${CARGO:-cargo}" test --workspace --features rayon --lib --no-run --message-format json-render-diagnostics)
    step "$(binary symheap)" ofi::tests
    pair=(SYMHEAP_NPES=2 SYMHEAP_PES_PER_HOST=1)
    on_both_endpoints "${pair[@]}" "$programs/count_messages"
    step "${pair[@]}" "$programs/examples/heat" --size 64 --steps 50
    step SYMHEAP_PES_PER_HOST=1 "$programs/symheap" soak -n 2 --seconds 1

    prefix=$target/tmp/rdma/prefix
    make --silent install PROFILE=release DESTDIR= PREFIX="$prefix"
    mkdir -p "$target/tmp/rdma"
    for name in rma atomics waits collectives teams deprecated setup; do
        "$prefix/bin/oshcc" -std=c11 "shmem-tests/c/$name.c" -o "$target/tmp/rdma/$name"
        step "${pair[@]}" SHMEM_SYMMETRIC_SIZE=64m "$target/tmp/rdma/$name"
    done

    newer=$(scripts/libfabric2.sh)
    if [ -n "$newer" ]; then
        on_both_endpoints LD_LIBRARY_PATH="$newer" "$rdma" every_kind_of_traffic
        step LD_LIBRARY_PATH="$newer" SYMHEAP_ENDPOINT=msg "$rdma" atomics
    fi
    step scripts/rdma-choice.sh "$programs/symheap"
fi

# A small heap saves the time that the guest takes to pin it.
# shellcheck disable=SC2016
scripts/rdma-guest bash -c '
    export SHMEM_SYMMETRIC_SIZE=16m
    failures=0
    step() {
        echo "== after $SECONDS s: $*"
        timeout 600 env "$@" 2>&1 | cat
        [ "${PIPESTATUS[0]}" = 0 ] || { echo "FAILED: $*" && failures=$((failures + 1)); }
    }
    eval "$1"
    echo "== after $SECONDS s: $failures step(s) failed"
    [ "$failures" = 0 ]' guest "$steps"
