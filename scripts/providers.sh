#!/bin/sh
# Runs tests again on each provider that needs no special hardware, and with the modes that other
# providers demand forced on, under the system's libfabric and under 2.x from conda-forge.
#
#   providers.sh          the tests that depend most on the provider
#   providers.sh --all    the tests of every interface on each kind of tcp; it takes far longer
set -eu
cd "$(dirname "$0")/.."
unset SYMHEAP_PROVIDER SYMHEAP_DOMAIN SYMHEAP_FABRIC_MODES SYMHEAP_ATOMICS

brief='soak workload'
core="$brief rma signals"
case ${1:-} in
'') ;;
--all)
    core="$core atomics ordering locks memory phases teams threads collectives collective_rules"
    core="$core messages irregular rayon faults diagnosis cluster c_routines rofi"
    ;;
*) echo "usage: $0 [--all]" >&2 && exit 2 ;;
esac
# Between them, these have what verbs, cxi and efa ask for.
modes=local,raw,virt_addr,allocated,prov_key,endpoint,no_delivery,context,max_msg_size=9000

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
    run "$brief" SYMHEAP_PROVIDER=sockets
    for provider in net,tcp 'tcp;ofi_rxm' sockets; do
        run "$brief" SYMHEAP_PROVIDER="$provider" SYMHEAP_FABRIC_MODES=$modes SHMEM_SYMMETRIC_SIZE=32m
    done
    run "$brief" SYMHEAP_ATOMICS=nic SYMHEAP_FABRIC_MODES=$modes SHMEM_SYMMETRIC_SIZE=32m
}

# The rest of `make test` covers this version's default provider.
version="the system's libfabric"
on_each_provider

prefix=$target/libfabric2
if [ ! -e "$prefix/lib/libfabric.so.1" ]; then
    if ! command -v micromamba >/dev/null; then
        reason="micromamba, which would install it in $prefix, is missing"
        [ -z "${CI:-}" ] || { echo "libfabric 2.x must be tested when CI is set, but $reason" >&2 && exit 1; }
        echo "SKIPPED libfabric 2.x: $reason" >&2
        exit 0
    fi
    echo "Installing libfabric 2.x in $prefix with micromamba"
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge 'libfabric>=2,<3'
fi
export LD_LIBRARY_PATH="$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
"$symheap" info | grep -E '^ +version +2\.'
version="libfabric 2.x"
run "$core" SYMHEAP_PROVIDER=tcp
on_each_provider
run nic_atomics SYMHEAP_ATOMICS=nic
