#!/bin/bash
# Checks which device a job takes in the machine that rdma-guest emulates. It changes that machine's
# addresses, so it runs there last.
#
#   rdma-choice.sh SYMHEAP
set -euo pipefail
symheap=$1
[ "$(cat /sys/class/infiniband/rxe1/parent)" = net1 ] || { echo "run this under rdma-guest" >&2 && exit 2; }

# expect COUNT PATTERN: so many lines of $output match.
expect() {
    [ "$(grep -c -e "$2" <<<"$output")" = "$1" ] || { echo "wanted $1 of '$2' in: $output" >&2 && exit 1; }
}
job() { "$symheap" bench put --fabric --sizes 8 --iterations 1 --window 1 --verify --format csv --quiet 2>&1; }

echo "Devices on separate subnets cannot reach each other, so all PEs take the first."
output=$("$symheap" info -n 2)
expect 1 'rxe0: .*for PE 0, 1$'

echo "A queue that the device cannot have is blamed on the setting."
output=$(! FI_UNIVERSE_SIZE=1024 job)
grep -q 'verbs;ofi_rxm on rxe0.*fi_enable.*FI_UNIVERSE_SIZE=1024' <<<"$output"

echo "PEs take turns on the devices of one subnet."
ip -4 address flush dev net1
ip address add 192.0.2.2/25 dev net1
output=$("$symheap" info -n 3)
expect 1 'rxe0: .*for PE 0, 2$'
expect 1 'rxe1: .*for PE 1$'

echo "PEs of one machine that address each other take the same device."
output=$(job)
expect 1 'true,libfabric verbs;ofi_rxm on rxe0$'

echo "Devices without an address lead to TCP, and to one warning."
ip -4 address flush dev net0
ip -4 address flush dev net1
output=$(job)
expect 1 'using TCP.*rxe0.*net0 is down or has no IP address'
expect 1 'true,libfabric .* on lo$'
