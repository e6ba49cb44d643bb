#!/bin/sh
# Runs messages.c on symheap and on Open MPI in turn, and compares each side's second-best run.
# Usage: messages.sh PREFIX, where symheap is installed. RUNS sets the runs a side (default 8).
set -eu
prefix=$(cd "$1" && pwd)
runs=${RUNS:-8}
source=$(dirname "$0")/messages.c
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cc -O2 -I"$prefix/include" "$source" -L"$prefix/lib" -lrofi -o "$work/ours"
mpicc.openmpi -O2 -DWITH_MPI "$source" -o "$work/theirs"

ours() {
    LD_LIBRARY_PATH=$prefix/lib SYMHEAP_PES_PER_HOST=$1 \
        timeout 60 "$prefix/bin/symheap" run -n 2 "$work/ours"
}

theirs() {
    timeout 60 mpirun.openmpi --allow-run-as-root -n 2 -H localhost:2 --bind-to hwthread \
        --mca oob_tcp_if_include lo --mca btl_tcp_if_include lo \
        --mca pml ob1 --mca btl "$1,self" "$work/theirs"
}

for run in $(seq "$runs"); do
    echo "run $run of $runs" >&2
    ours 2 >>"$work/host.ours"
    theirs vader >>"$work/host.theirs"
    ours 1 >>"$work/tcp.ours"
    theirs tcp >>"$work/tcp.theirs"
done

# FILE NAME ORDER, where ORDER makes sort put the best first.
second_best() {
    sed -n "s/^$2 //p" "$work/$1" | sort "$3" | head -n 2 | tail -n 1
}

# WHERE WHAT FIRST SECOND DIVIDEND DIVISOR
row() {
    awk 'BEGIN { printf "%-5s %-22s %10.3f %10.3f %7.2f\n", ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5] / ARGV[6] }' "$@"
}

export LC_ALL=C
printf '%-28s %10s %10s %7s\n' '' symheap 'Open MPI' speedup
for where in host tcp; do
    a=$(second_best $where.ours latency -n) b=$(second_best $where.theirs latency -n)
    row $where '8-byte latency, us' "$a" "$b" "$b" "$a"
    a=$(second_best $where.ours bandwidth -rn) b=$(second_best $where.theirs bandwidth -rn)
    row $where '1 MiB bandwidth, GB/s' "$a" "$b" "$a" "$b"
done
printf '\n%-28s %10s %10s %7s\n' '' rofi_alloc barrier ratio
for where in host tcp; do
    a=$(second_best $where.ours alloc -n) b=$(second_best $where.ours barrier -n)
    row $where '1 KiB, us' "$a" "$b" "$a" "$b"
done
