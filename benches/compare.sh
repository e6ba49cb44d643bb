#!/usr/bin/env bash
# Runs symheap beside Open MPI and prints the comparison. `make bench` calls it.
#
#   benches/compare.sh [one_host] [tcp] [jobs]      (default: all three)
#
# RUNS is how often each side runs (8). ROWS limits the probe to rows with these prefixes.
# The figures of every run, the table and a chart are left in target/bench/.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$PWD/target/bench
runs=${RUNS:-8}
read -ra rows <<<"${ROWS:-}"
[ $# -gt 0 ] || set -- one_host tcp jobs
declare -A prefix=([symheap]=$out/symheap [ompi4]=/usr)
[ ! -x target/openmpi5/bin/oshcc ] || prefix[ompi5]=$PWD/target/openmpi5

build() {
    mkdir -p "$out"
    if [ -z "${prefix[ompi5]:-}" ] && command -v micromamba >/dev/null; then
        echo "Installing Open MPI 5 and UCX from conda-forge into target/openmpi5" >&2
        prefix[ompi5]=$PWD/target/openmpi5
        micromamba create -qy -p "${prefix[ompi5]}" -c conda-forge 'openmpi>=5' ucx >&2
    fi
    make -s install PREFIX="${prefix[symheap]}" >&2
    cargo build -q --release --example heat
    cp "$(cargo bench --bench probe --no-run 2>&1 | sed -n 's/.*Executable.*(\(.*\))/\1/p')" "$out/probe-rust"
    export OMPI_CC=cc OSHMEM_CC=cc
    for library in "${!prefix[@]}"; do
        local bin=${prefix[$library]}/bin
        for program in probe start; do
            "$bin/oshcc" -O2 "benches/$program.c" -o "$out/$program-$library"
        done
        [ "$library" = symheap ] || "$bin/$(tool "$library" mpicc)" -O3 benches/heat_mpi.c -lm -o "$out/heat-$library"
    done
}

# Debian's plain names may lead to MPICH.
tool() { if [ "$1" = ompi4 ]; then echo "$2.openmpi"; else echo "$2"; fi; }

# launch SIDE WHERE PES PROGRAM [ARGS]. A side is a library, with `+` and a letter for each setting.
launch() {
    local side=$1 where=$2 pes=$3 library=${1%+*}
    shift 3
    if [[ $side == symheap* ]]; then
        local per_host=$pes
        [ "$where" = one_host ] || per_host=1
        SYMHEAP_PES_PER_HOST=$per_host timeout 120 "${prefix[symheap]}/bin/oshrun" -np "$pes" "$@"
        return
    fi
    local flags=(--allow-run-as-root --oversubscribe -np "$pes" -x UCX_NET_DEVICES=lo --mca btl_tcp_if_include lo)
    [ "$library" != ompi4 ] || flags+=(--mca osc ^rdma)
    [ "$pes" -le "$(nproc)" ] || flags+=(--bind-to none --mca mpi_yield_when_idle 1)
    [[ $side != *+*b* ]] || flags+=(--mca scoll basic)
    [[ $side != *+*z* ]] || flags+=(-x UCX_ZCOPY_THRESH=inf)
    [ "$where" = one_host ] || flags+=(-x "UCX_TLS=tcp,self" --mca btl "tcp,self")
    timeout 120 "${prefix[$library]}/bin/oshrun" "${flags[@]}" "$@" 2>>"$out/errors.log" </dev/null
}

# Those of the named sides whose library is installed.
installed() { for side; do [ -z "${prefix[${side%+*}]:-}" ] || echo "$side"; done; }

# Files `row value unit [floor]` lines under a place and a side.
record() {
    awk -v OFS='\t' -v where="$1" -v side="$2" '
        /WRONG/ { print side ": " $0 > "/dev/stderr"; next }
        $2 + 0 > 0 { print where, $1, side, $2, $3; if (NF == 4) print where, $1, "floor", $4, $3 }' >>"$out/runs.tsv"
}

# A peer that crashes at exit has still printed its figures.
probe() {
    local where=$1
    shift
    launch symheap "$where" 2 "$out/probe-rust" "${rows[@]}" | record "$where" rust
    for side in $(installed symheap "$@"); do
        { launch "$side" "$where" 2 "$out/probe-${side%+*}" "${rows[@]}" || true; } | record "$where" "$side"
    done
}

heat() {
    local where=$1 row=$2 size=$3 steps=$4
    for side in $(installed symheap ompi4 ompi5); do
        if [ "$side" = symheap ]; then
            launch "$side" "$where" 2 target/release/examples/heat --size "$size" --steps "$steps"
        else
            launch "$side" "$where" 2 "$out/heat-$side" "$size" "$steps" || true
        fi | sed -n "s|^verified.* \([0-9.]*\) M cell.*|$row \1 Mcell/s|p" | record "$where" "$side"
    done
}

whole_jobs() {
    for side in $(installed symheap ompi4 ompi5); do
        for pes in 2 16; do
            local started=$EPOCHREALTIME
            launch "$side" one_host "$pes" "$out/start-$side" || continue
            awk "BEGIN { print \"start_$pes\", 1000 * ($EPOCHREALTIME - $started), \"ms\" }" | record one_host "$side"
        done
        for pes in 8 16; do
            { launch "$side" one_host "$pes" "$out/probe-$side" barrier || true; } |
                sed "s/barrier_all/barrier_$pes/" | record one_host "$side"
        done
    done
    heat one_host heat_large 2048 100
    heat one_host heat_small 32 100000
    heat tcp heat_large 2048 100
    heat tcp heat_small 32 10000
}

# Open MPI and UCX listen on every interface that they find, so they are given only loopback.
if [ -z "${IN_OWN_NETWORK:-}" ]; then
    build
    IN_OWN_NETWORK=1 exec unshare --net --map-root-user "$0" "$@"
fi
ip link set lo up
export SHMEM_SYMMETRIC_SIZE=256M LC_ALL=C
: >"$out/runs.tsv"
: >"$out/errors.log"
for run in $(seq "$runs"); do
    echo "run $run of $runs" >&2
    for part; do
        case $part in
        one_host) probe one_host ompi4 ompi4+b ompi5 ompi5+bz ;;
        tcp) probe tcp ompi4+b ompi5+b ;;
        jobs) whole_jobs ;;
        *) echo "there is no part called $part" >&2 && exit 2 ;;
        esac
    done
done
awk -v chart="$out/chart.svg" -f benches/table.awk benches/targets.tsv "$out/runs.tsv" | tee "$out/table.md"
