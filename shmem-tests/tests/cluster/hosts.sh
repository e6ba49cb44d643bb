#!/bin/sh
# Runs a program under Hydra on hosts that are network namespaces:
#
#   hosts.sh 'PES_ON_HOST_1 PES_ON_HOST_2 ...' LINKS DELAY [HYDRA_OPTIONS] PROGRAM [ARGS]
#
# Host N is called hostN. Its interface eth0 is 192.0.2.N and, if LINKS is 2, eth1 is 198.51.100.N.
# DELAY is 0, or MILLISECONDS+JITTER for both directions of host 1's eth0.

# shellcheck source-path=SCRIPTDIR source=namespaces.sh
. "$(dirname "$0")/namespaces.sh"
case $CLUSTER_STAGE in
login)
    # Hydra calls this as it would rsh: with a host's address, and a command for its shell.
    host=host${1##*.}
    shift
    exec ip netns exec "$host" unshare --uts sh -c "hostname $host; exec $*"
    ;;
esac

counts=$1 links=$2 delay=$3
shift 3
for bridge in br0 br1; do
    ip link add "$bridge" up type bridge
done
ip address add 192.0.2.254/24 dev br0

plug() {
    ip link add "$host-$1" up master "br$1" type veth peer "eth$1" netns "$host"
    ip -n "$host" address add "$2.$number/24" dev "eth$1"
    ip -n "$host" link set "eth$1" up
}
number=0 hosts=
for pes in $counts; do
    number=$((number + 1)) && host=host$number
    hosts=${hosts:+$hosts,}192.0.2.$number:$pes
    ip netns add "$host"
    ip -n "$host" link set lo up
    plug 0 192.0.2
    [ "$links" = 1 ] || plug 1 198.51.100
done

if [ "$delay" != 0 ]; then
    # A filter between two taps needs no netem, which some kernels lack.
    ip link add slow up type bridge
    ip link set host1-0 master slow
    for tap in near:slow far:br0; do
        ip tuntap add "${tap%:*}" mode tap
        ip link set "${tap%:*}" up master "${tap#*:}"
    done
    vde_switch --daemon --hub --tap near --sock /run/vde </dev/null >/run/vde.log 2>&1
    sleep infinity | wirefilter -v /run/vde:tap://far -d "$delay" >>/run/vde.log 2>&1 &
fi

CLUSTER_STAGE=login mpiexec.hydra -launcher rsh -launcher-exec "$0" -localhost 192.0.2.254 -hosts "$hosts" "$@"
