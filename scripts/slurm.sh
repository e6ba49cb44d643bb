#!/bin/bash
# Starts a one-node Slurm cluster and runs the examples under srun, with PMI-1 and with PMIx.
#
#     sudo apt-get install slurm-wlm libpmix2 iproute2
#     sudo -E env "PATH=$PATH" scripts/slurm.sh
#
# The cluster lives in namespaces of its own, with only a loopback interface, and ends with the script.
set -euo pipefail
cd "$(dirname "$0")/.."
release=${CARGO_TARGET_DIR:-$PWD/target}/release
examples=$release/examples

# The script is process 1 only in the namespaces that it has made.
if [ $$ != 1 ]; then
    for program in slurmctld slurmd srun ip unshare; do
        command -v "$program" >/dev/null || {
            echo "$program is missing: see the top of $0" >&2
            exit 2
        }
    done
    cargo build --release --examples
    cargo build --release -p shmem-tests --bin life
    exec unshare --net --uts --pid --mount-proc --kill-child scripts/slurm.sh
fi

dir=$(mktemp -d)
daemons=()
stop() {
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$dir"
}
trap stop EXIT

ip link set lo up
# Slurm resolves names with AI_ADDRCONFIG, which wants an address other than 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
hostname localhost
export SLURM_CONF=$dir/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=symheap
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=localhost Default=YES
CONF
mkdir "$dir/state" "$dir/spool"
for daemon in slurmctld slurmd; do
    "$daemon" -D >"$dir/$daemon.log" 2>&1 &
    daemons+=($!)
done
deadline=$((SECONDS + 60))
until [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ]; do
    if ((SECONDS > deadline)); then
        tail "$dir"/*.log >&2
        echo "the cluster did not start" >&2
        exit 1
    fi
    sleep 0.2
done

passed=0 failed=0
# check STATUSES TEXT COMMAND...: the command must exit with one of STATUSES, having printed TEXT.
check() {
    local expected=$1 text=$2 status=0 output
    shift 2
    output=$(timeout 120 "$@" 2>&1 </dev/null) || status=$?
    if [[ $status =~ ^($expected)$ && $output = *"$text"* ]]; then
        passed=$((passed + 1))
        echo "ok: $*"
    else
        failed=$((failed + 1))
        printf 'FAILED with status %s: %s\n%s\n' "$status" "$*" "$output"
    fi
}

for mpi in pmi2 pmix; do
    for per_host in 4 2 1; do
        srun=(env "SYMHEAP_PES_PER_HOST=$per_host" srun "--mpi=$mpi" -n 4)
        check 0 "3 of 4" "${srun[@]}" "$examples/hello"
        check 0 verified "${srun[@]}" "$examples/heat" --size 256 --steps 100
        check 0 verified "${srun[@]}" "$examples/gups" --log-size 16
    done
    # srun returns the highest status: that of the signal with which it ended the other PEs.
    check 137 "out of luck" srun "--mpi=$mpi" -n 4 "$release/life" panic
    check "137|143" "task 1: Killed" srun "--mpi=$mpi" -K -n 4 "$release/life" kill
done
check 1 "srun --mpi=pmix" srun --mpi=none -n 4 "$examples/hello"
check 0 "0 of 1" srun --mpi=none -n 1 "$examples/hello"

echo "$passed passed, $failed failed"
((failed == 0))
