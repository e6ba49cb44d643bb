# shellcheck shell=sh
# The start of a script that builds hosts. It runs the script again in namespaces of its own, so that
# however it ends, nothing is left. CLUSTER_STAGE is then `inside`, until the script sets another.
set -eu
PATH=$PATH:/usr/sbin:/sbin
case ${CLUSTER_STAGE:-outside} in
outside)
    unset SYMHEAP_NPES
    CLUSTER_STAGE=inside exec unshare --net --mount --uts --pid --fork --kill-child --mount-proc "$0" "$@"
    ;;
inside)
    mount -t tmpfs tmpfs /run
    hostname localhost
    ip link set lo up
    ;;
esac
