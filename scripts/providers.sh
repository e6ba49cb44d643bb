#!/bin/sh
# Runs tests again on each provider that needs no special hardware, and with the modes that other
# providers demand forced on, under the system's libfabric and under 2.x from conda-forge.
#
#   providers.sh          the tests that depend most on the provider
#   providers.sh --all    the tests of every interface on each kind of tcp; it takes far longer
set -eu
cd "$(dirname "$0")/.."
unset SYMHEAP_PROVIDER SYMHEAP_DOMAIN SYMHEAP_FABRIC_MODES SYMHEAP_ATOMICS SYMHEAP_ENDPOINT SYMHEAP_RMA

brief='soak workload'
core="$brief rma signals"
# The tests for connected endpoints, and for small puts and gets as RMA.
variant=soak
case ${1:-} in
'') ;;
--all)
    core="$core atomics ordering locks memory phases teams threads collectives collective_rules"
    core="$core messages irregular rayon faults diagnosis cluster c_routines rofi"
    variant="$brief rma signals atomics ordering locks threads messages irregular"
    ;;
*) echo "usage: $0 [--all]" >&2 && exit 2 ;;
esac
# Between them, these have what verbs, cxi and efa ask for.
pinned=allocated,
if [ "$(id -u)" != 0 ] && ! prlimit --memlock=$((128 << 20)) true 2>/dev/null; then
    echo "SKIPPED the mode \`allocated\`: this user may not lock 128 MiB" >&2
    pinned=
fi
modes=local,raw,virt_addr,${pinned}prov_key,endpoint,no_delivery,context,max_msg_size=9000

# The features are those of `make test`, so that nothing is built again.
set --
for test in $core nic_atomics; do set -- "$@" --test "$test"; done
built=$("${CARGO:-cargo}" test --workspace --features rayon --no-run "$@" 2>&1) || { echo "$built" >&2 && exit 1; }
target=$(realpath "${CARGO_TARGET_DIR:-target}")
symheap=$target/debug/symheap

# run 'TEST...' NAME=VALUE...
run() {
    tests=$1
    shift
    echo "== $version: $*"
    for test in $tests; do
        binary=$(echo "$built" | sed -n "s|.*(.*/\(deps/$test-[0-9a-f]*\))$|\1|p")
        env "$@" "$target/debug/${binary:?there is no test $test}" --quiet
    done
}

on_each_provider() {
    run "$core" SYMHEAP_PROVIDER='tcp;ofi_rxm'
    run soak SYMHEAP_PROVIDER=sockets
    run workload SYMHEAP_PROVIDER=sockets SYMHEAP_FABRIC_MODES=$modes SHMEM_SYMMETRIC_SIZE=32m
    for provider in net,tcp 'tcp;ofi_rxm'; do
        run "$brief" SYMHEAP_PROVIDER="$provider" SYMHEAP_FABRIC_MODES=$modes SHMEM_SYMMETRIC_SIZE=32m
    done
    run "$variant" SYMHEAP_PROVIDER=net,tcp SYMHEAP_RMA=nic
    run "$variant" SYMHEAP_PROVIDER=tcp SYMHEAP_ENDPOINT=msg
    # This is the nearest that TCP comes to verbs without rxm.
    run workload SYMHEAP_PROVIDER=tcp SYMHEAP_ENDPOINT=msg SYMHEAP_RMA=nic SHMEM_SYMMETRIC_SIZE=32m \
        SYMHEAP_FABRIC_MODES=local,virt_addr,${pinned}prov_key,no_delivery
    run "$brief" SYMHEAP_ATOMICS=nic SYMHEAP_FABRIC_MODES=$modes SHMEM_SYMMETRIC_SIZE=32m
}

# The rest of `make test` covers this version's default provider.
version="the system's libfabric"
on_each_provider

newer=$(scripts/libfabric2.sh)
[ -n "$newer" ] || exit 0
export LD_LIBRARY_PATH="$newer${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
"$symheap" info | grep -E '^ +version +2\.'
version="libfabric 2.x"
run "$core" SYMHEAP_PROVIDER=tcp
on_each_provider
run nic_atomics SYMHEAP_ATOMICS=nic
