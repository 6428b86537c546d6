#!/usr/bin/env bash
# Stands for srun or mpirun in `make stand-in`, where all the nodes are on this machine:
#   launch.sh NODES GPUS_PER_NODE COMMAND...
set -euo pipefail
export NOGPU_RANKS_PER_NODE=$2 WORLD_SIZE=$(($1 * $2))
shift 2

processes=()
for ((rank = 0; rank < WORLD_SIZE; rank++)); do
  RANK=$rank LOCAL_RANK=$((rank % NOGPU_RANKS_PER_NODE)) "$@" &
  processes+=($!)
done
for process in "${processes[@]}"; do
  wait "$process"
done
