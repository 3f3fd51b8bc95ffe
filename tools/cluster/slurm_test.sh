#!/bin/bash
# Runs a job under a one-node Slurm that this script starts. Needs root and Debian's slurm-wlm.
# Usage: slurm_test.sh PATH_OF_CLUSTER_JOB
set -euo pipefail
# shellcheck source=tools/cluster/sandbox.sh
source "$(dirname "$0")/sandbox.sh"
job=$(realpath "$1")

hostname node
# Slurm resolves names only to kinds of address that some interface other than loopback has.
ip link add cluster type veth peer name cluster-end
ip address add 10.77.0.1/24 dev cluster
ip link set cluster up
ip link set cluster-end up
printf '127.0.0.1 localhost\n10.77.0.1 node\n' >/run/hosts
mount --bind /run/hosts /etc/hosts

chmod 755 /run
mkdir /run/{munge,state,spool}
mungekey --create --keyfile /run/munge/key
munged --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed

export SLURM_CONF=/run/slurm.conf
cat >"$SLURM_CONF" <<CONFIGURATION
ClusterName=test
SlurmctldHost=node
SlurmUser=root
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool
SlurmctldLogFile=/run/slurmctld.log
SlurmdLogFile=/run/slurmd.log
TmpFS=/run
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node CPUs=4
PartitionName=all Nodes=node Default=YES State=UP
CONFIGURATION
trap '(($? == 0)) || tail -n 20 /run/slurm*.log' EXIT
slurmctld
slurmd

launch() { timeout 120 srun --ntasks=4 "$@" "$job"; }
succeeds launch --mpi=pmix
says 'rank 3 of 4 is done'
OSC_TRANSPORT=tcp succeeds launch --mpi=pmix
says 'rank 3 of 4 is done'
for interface in none pmi2; do
  fails launch --mpi="$interface"
  says 'use srun --mpi=pmix'
done
echo "Passed under $(srun --version)."
