#!/usr/bin/env bash
# A Slurm job that saves and requeues itself at its time limit. Each node's tasks share its GPUs.
#
#   sbatch --nodes=2 --gpus-per-node=4 --cpus-per-task=16 --time=4:00:00 launch/slurm.sh \
#     --config=activematch_cifar10 --workdir=runs/activematch_cifar10
#   sbatch --gpus-per-node=4 --cpus-per-task=16 --time=4:00:00 launch/slurm.sh \
#     sweep --config=diversity_cifar10 --workdir=runs/diversity --vary=seed=0,1,2,3
#
# The arguments go to `al_jax run`, or after `sweep` to that. PORT and PYTHON replace the defaults.
#SBATCH --job-name=al_jax
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@120
set -uo pipefail

command="run"
if [[ ${1:-} == sweep ]]; then
  command="sweep"
  shift
fi

cluster=()
if ((SLURM_NTASKS > 1)); then
  host=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
  address=$(scontrol show node "$host" | grep -oP 'NodeAddr=\K\S+')
  cluster=(--coordinator="$address:${PORT:-$((20000 + SLURM_JOB_ID % 10000))}"
    --process_count="$SLURM_NTASKS")
fi

# scancel and pre-emption signal this script too. Slurm itself then decides about requeueing.
ended_by_slurm=0
trap 'ended_by_slurm=1' TERM

# shellcheck disable=SC2016  # Each task expands its own rank.
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-$((SLURM_CPUS_ON_NODE * SLURM_NNODES / SLURM_NTASKS))}" \
  bash -c '((SLURM_NTASKS > 1)) && set -- "$@" --process_id="$SLURM_PROCID"; exec "$@"' al_jax \
  "${PYTHON:-python}" -m al_jax "$command" "$@" "${cluster[@]}"
status=$?

# 143 is a saved stop after SIGTERM.
if ((status == 143 && !ended_by_slurm)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
