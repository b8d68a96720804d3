#!/usr/bin/env bash
# Run a sharded sweep on a throw-away, one-node Slurm, pre-empt one shard, and compare the scores with one process's.
# It needs root, `noflite` on the PATH, and Debian's packages: apt-get install slurmctld slurmd slurm-client munge
set -euo pipefail
here=$(mktemp -d)
chmod 755 "$here"
cd "$here"
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$here"' EXIT

mungekey --create --keyfile="$here/munge.key"
munged --foreground --force --key-file="$here/munge.key" --socket="$here/munge.socket" \
  --pid-file="$here/munge.pid" --seed-file="$here/munge.seed" 2>munge.log &

export SLURM_CONF=$here/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$here/munge.socket,cred_expire=10
StateSaveLocation=$here/state
SlurmdSpoolDir=$here/spool
SlurmctldPidFile=$here/slurmctld.pid
SlurmdPidFile=$here/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=node Default=YES
CONF
sleep 1
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D -N node >slurmd.log 2>&1 &
for _ in $(seq 30); do [ "$(sinfo --noheader --format=%t 2>/dev/null)" = idle ] && break || sleep 1; done
[ "$(sinfo --noheader --format=%t)" = idle ] || { tail munge.log slurmctld.log slurmd.log; exit 1; }

job=(dataset=ihdp_sim model=cmgp model.evaluations=20 replications=40)
noflite run -m "${job[@]}" out=sharded shards=2 shard=0,1 \
  hydra/launcher=slurm hydra.launcher.cpus_per_task=1 hydra.launcher.mem_gb=2 2>sweep.log &
sweep=$!
until compgen -G 'sharded/scores/*/*/*.json' >/dev/null; do kill -0 $sweep || exit 1; sleep 0.2; done
victim=$(squeue --noheader --states=running --format=%i | head -1)
scancel --signal=USR2 "$victim" # what Slurm sends before it takes a node back
wait $sweep || { tail sweep.log; exit 1; }
grep -h -i 'requeued' sharded/sweeps/.submitit/*/*.out

noflite run "${job[@]}" out=single
for folder in sharded single; do noflite report $folder >/dev/null; done
cmp sharded/scores.csv single/scores.csv
echo "Slurm's shards gave the single process's $(($(wc -l <single/scores.csv) - 1)) scores."
