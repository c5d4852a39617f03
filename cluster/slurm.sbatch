#!/usr/bin/env bash
# From a shared disk, with gazecast's environment active and a store that `gazecast prepare` made:
#   sbatch cluster/slurm.sbatch platform.train --data "$PWD/store" --out "$PWD/runs/first"
#SBATCH --job-name=gazecast
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-task=4
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 GAZECAST_DEVICE=cuda
export RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT=600 # starting from a shared disk is slow
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
port=$((20000 + SLURM_JOB_ID % 10000))

# symmetric-run starts Ray on every node, waits for all of them, and runs the command on the head alone.
# At the end it stops every Ray process of yours on those nodes, hence --exclusive.
# It exits with 0 even if Ray did not start, so the command's own success is noted in a file.
succeeded=$PWD/.gazecast-job-$SLURM_JOB_ID
srun ray symmetric-run --address "$head:$port" --min-nodes "$SLURM_JOB_NUM_NODES" \
    --num-cpus "$SLURM_CPUS_PER_TASK" --num-gpus "$SLURM_GPUS_PER_TASK" \
    -- env RAY_ADDRESS="$head:$port" bash -c 'python -m "$@" && touch "$0"' "$succeeded" "$@"
rm "$succeeded" 2>/dev/null || { echo "Ray did not start, so nothing was run" >&2; exit 1; }
