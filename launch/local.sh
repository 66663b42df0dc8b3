#!/usr/bin/env bash
# Runs one job as several processes on this machine, over loopback.
#
#   launch/local.sh PROCESSES COMMAND [FLAG...]
#   JAX_NUM_CPU_DEVICES=2 launch/local.sh 2 run --workdir=runs/digits
#
# GPUS=0,1,2,3 deals those GPUs out evenly. PORT and PYTHON replace the defaults.
set -euo pipefail
count=${1:?Usage: launch/local.sh PROCESSES COMMAND [FLAG...]}
shift

IFS=, read -ra gpus <<<"${GPUS:-}"
share=$((${#gpus[@]} / count))
if ((share * count != ${#gpus[@]})); then
  echo "$count processes cannot share ${#gpus[@]} GPUs evenly." >&2
  exit 1
fi

workers=()
for ((id = 0; id < count; id++)); do
  if ((share)); then
    CUDA_VISIBLE_DEVICES=$(IFS=, && echo "${gpus[*]:id*share:share}")
    export CUDA_VISIBLE_DEVICES
  fi
  "${PYTHON:-python}" -m al_jax "$@" --coordinator="127.0.0.1:${PORT:-29531}" \
    --process_count="$count" --process_id="$id" &
  workers+=($!)
done

# A trapped signal ends `wait` early, so wait again for the workers to save.
trap 'kill -TERM "${workers[@]}" 2>/dev/null || true' TERM INT
status=0
for worker in "${workers[@]}"; do
  wait "$worker" || status=$?
done
until wait; do :; done
exit "$status"
