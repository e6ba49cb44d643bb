#!/bin/sh
# Runs a program as 5 PEs on three hosts whose network is of a given kind:
#
#   sites.sh KIND PROGRAM [ARGS]
#
# The hosts are network namespaces, and eth0 is their only link to each other. Each also has three
# interfaces that lead nowhere: a container bridge with the same address on every host, another with
# a subnet of its own, and one whose cable is out. The launcher uses none of these.

# shellcheck source-path=SCRIPTDIR source=namespaces.sh
. "$(dirname "$0")/namespaces.sh"
case $CLUSTER_STAGE in
login) CLUSTER_STAGE=on_host exec ip netns exec "host$((PMI_RANK / 2 + 1))" unshare --uts "$0" "$@" ;;
on_host)
    # A container on its host's network has a name of its own.
    [ "$1" != containers ] || hostname "container$PMI_RANK"
    shift
    exec "$@"
    ;;
esac

kind=$1
shift
# An IPv6 address is then usable at once.
no_probing='echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad'
sh -c "$no_probing"
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
ip link add switch up type bridge

on_host() { ip -n "host$number" "$@"; }
# dead_end NAME ADDRESS up|down
dead_end() {
    on_host link add "$1" up type veth peer "$1-peer"
    on_host link set "$1-peer" addrgenmode none "$3"
    on_host address add "$2" dev "$1"
}
# routed HOST ROUTER PREFIX_LENGTH
routed() {
    ip address add "$2/$3" dev switch
    on_host address add "$1/$3" dev eth0
    on_host route add default via "$2"
}
for number in 1 2 3; do
    ip netns add "host$number"
    ip netns exec "host$number" sh -c "$no_probing"
    on_host link set lo up
    dead_end docker0 172.17.0.1/16 up
    ip link add "port$number" index "$((60 + number))" up master switch type veth peer eth0 index "$((50 + number))" netns "host$number"
    on_host link set eth0 up
    dead_end cni0 "10.244.$number.1/24" up
    dead_end eno1 "10.0.0.$number/24" down
    case $kind in
    ipv4 | containers) on_host address add "192.0.2.$number/24" dev eth0 ;;
    ipv6) on_host address add "2001:db8::$number/64" dev eth0 ;;
    partly_dual)
        on_host address add "2001:db8::$number/64" dev eth0
        [ "$number" = 3 ] || on_host address add "192.0.2.$number/24" dev eth0
        ;;
    routed_ipv4) routed "198.18.$number.2" "198.18.$number.1" 24 ;;
    routed_ipv6) routed "2001:db8:$number::2" "2001:db8:$number::1" 64 ;;
    link_local) on_host link delete cni0 ;;
    bridge_only)
        on_host link delete eth0
        on_host link delete cni0
        continue
        ;;
    esac
    until on_host link show eth0 | grep -q 'state UP'; do sleep 0.05; done
    until on_host address show eth0 | grep -q fe80; do sleep 0.05; done
done

CLUSTER_STAGE=login mpiexec.hydra -n 5 "$0" "$kind" "$@"
