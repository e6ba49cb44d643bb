#!/bin/sh
# Runs a job on a host with no other process and empty scratch folders, and lists what it leaves:
#
#   leftovers.sh LIFE FATE
set -eu
PATH=$PATH:/usr/sbin:/sbin
[ $$ = 1 ] || exec unshare --net --mount --ipc --pid --fork --kill-child --mount-proc "$0" "$@"

# The program may lie in a folder that is about to be covered.
exec 3<"$1"
fate=$2 folders='/tmp /var/tmp /dev/shm /run'
ip link set lo up
for folder in $folders; do
    mount --no-mtab -t tmpfs tmpfs "$folder"
done
cd /tmp
status=0
HOME=/tmp TMPDIR=/tmp XDG_RUNTIME_DIR=/run /proc/self/fd/3 "$fate" || status=$?

set -- /proc/[0-9]*
# A killed launcher cannot wait for its PEs. If one stays, the test's time limit ends this loop.
while [ "$fate" = kill-launcher ] && [ $# -gt 1 ]; do
    sleep 0.02
    set -- /proc/[0-9]*
done
echo "status $status, and left:"
for process; do
    [ "$process" = /proc/1 ] || echo "$process"
done
for folder in $folders; do
    find "$folder" -mindepth 1
done
tail -q -n +2 /proc/sysvipc/shm /proc/sysvipc/sem /proc/sysvipc/msg
