#!/bin/bash
# Runs histogram and index-gather beside their C peers on Open MPI, and then our own ways beside
# each other: at 2 PEs, on one host and over TCP on loopback. `make bench-irregular` builds first.
#
# The sides take turns, and each one's second-best run counts. RUNS and PARTS shorten it.
set -euo pipefail

target=${CARGO_TARGET_DIR:-target}
ours=$target/release/examples
peers=$target/irregular-peers
runs=${RUNS:-8}
parts=${PARTS:-peers ways scaling}
entries=$((1 << 25))
log=$peers/rates.tsv

mkdir -p "$peers"
: >"$log"
# By their full paths, since `make install` brings an oshcc and an oshrun of its own.
/usr/bin/oshcc -O3 -march=native -o "$peers/plain" benches/irregular/plain.c
/usr/bin/mpicc.openmpi -O3 -march=native -o "$peers/bucketed" benches/irregular/bucketed.c

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# open_mpi WHERE PROGRAM ARGUMENT...
open_mpi() {
    local transport=(-x "UCX_TLS=sm,self" --mca btl "vader,self")
    if [ "$1" = tcp ]; then
        transport=(-x "UCX_TLS=tcp,self" -x UCX_NET_DEVICES=lo --mca btl "tcp,self" --mca scoll basic)
    fi
    timeout 120 /usr/bin/oshrun -n 2 --mca osc ^rdma --mca oob_tcp_if_include lo \
        --mca btl_tcp_if_include lo -x SHMEM_SYMMETRIC_SIZE=512M "${transport[@]}" "$peers/$2" "${@:3}"
}

# symheap WHERE PROGRAM ARGUMENT...
symheap() {
    local per_host=2
    if [ "$1" = tcp ]; then per_host=1; fi
    SYMHEAP_NPES=2 SYMHEAP_PES_PER_HOST=$per_host timeout 120 "$ours/$2" "${@:3}"
}

# record NAME COMMAND...: logs the rate, and the growth of memory if the command prints it.
record() {
    local output
    if ! output=$("${@:2}" 2>&1) || [[ $output != *verified:* ]]; then
        printf '%s failed:\n%s\n' "$1" "$output" >&2
        exit 1
    fi
    awk -v name="$1" '/^verified:/ { print name "\t" $2 "\t" $(NF - 1) }' <<<"$output" >>"$log"
}

# second_best NAME [COLUMN]: of that name's runs, by rate.
second_best() {
    awk -F '\t' -v name="$1" '$1 == name' "$log" | sort -t $'\t' -k2,2gr | sed -n 1,2p | tail -n 1 | cut -f "${2:-2}"
}

ratio() {
    awk -v a="$1" -v b="$2" 'BEGIN { printf a / b < 100 ? "%.2f" : "%.0f", a / b }'
}

against_peers() {
    local operations=$((1 << 26)) where kernel name sizes few rate plain bucketed round
    printf '\n| M operations/s | where | symheap | plain OpenSHMEM | ratio | bucketed MPI | ratio |\n'
    printf '| --- | --- | --- | --- | --- | --- | --- |\n'
    for where in host tcp; do
        for kernel in histogram index_gather; do
            name="$kernel $where" sizes=(--bins "$entries" --updates "$operations") few=$((1 << 22))
            if [ $kernel = index_gather ]; then sizes=(--entries "$entries" --lookups "$operations"); fi
            if [ $where = tcp ]; then few=$((1 << 14)); fi
            for _ in $(seq "$runs"); do
                record "$name symheap" symheap $where $kernel "${sizes[@]}"
                record "$name plain" open_mpi $where plain $kernel $entries $few
                for round in 32768 262144; do
                    record "$name bucketed $round" open_mpi $where bucketed $kernel $entries $operations $round
                done
            done
            rate=$(second_best "$name symheap") plain=$(second_best "$name plain")
            bucketed=$(for round in 32768 262144; do second_best "$name bucketed $round"; done | sort -g | tail -n 1)
            LC_ALL=C printf '| %s | %s | %.0f | %.3g | %s | %.0f | %s |\n' $kernel $where "$rate" \
                "$plain" "$(ratio "$rate" "$plain")" "$bucketed" "$(ratio "$rate" "$bucketed")"
        done
    done
}

our_ways() {
    local ways=(put add batch mailbox all-to-all) way where
    for _ in $(seq "$runs"); do
        for way in "${ways[@]}"; do
            for where in host tcp; do
                record "$way $where" symheap $where irregular_rates --way "$way" --updates $((1 << 25))
            done
        done
    done
    printf '\n| M updates/s | host | tcp |\n| --- | --- | --- |\n'
    for way in "${ways[@]}"; do
        LC_ALL=C printf '| %s | %.0f | %.0f |\n' "$way" "$(second_best "$way host")" "$(second_best "$way tcp")"
    done
}

ten_times() {
    local few=$((1 << 24)) way where name times
    printf '\n| ten times the updates | where | times as long | KiB of library memory, at 1x and 10x |\n'
    printf '| --- | --- | --- | --- |\n'
    for way in batch mailbox; do
        for where in host tcp; do
            name="$way $where"
            for _ in $(seq "$runs"); do
                for times in 1 10; do
                    record "$name $times" symheap $where irregular_rates --way $way --updates $((times * few))
                done
            done
            printf '| %s | %s | %s | %s, %s |\n' $way $where \
                "$(ratio "$(second_best "$name 1")e1" "$(second_best "$name 10")")" \
                "$(second_best "$name 1" 3)" "$(second_best "$name 10" 3)"
        done
    done
}

for part in $parts; do
    case $part in
    peers) against_peers ;;
    ways) our_ways ;;
    scaling) ten_times ;;
    *) echo "PARTS has '$part', but takes peers, ways and scaling" >&2 && exit 2 ;;
    esac
done
