#!/usr/bin/env bash
# Runs configs × strategies × seeds in turn, each in ROOT/CONFIG/STRATEGY/SEED.
#
#   launch/sweep.sh ROOT "CONFIG..." "STRATEGY..." "SEED..." [FLAG...]
#   launch/sweep.sh runs digits "random badge consistency_embedding" "0 1 2"
#
# The strategy `default` is the config's own. Run it again to skip the finished runs and resume the
# rest. A failed run does not hold up the others. PYTHON replaces the default.
set -uo pipefail
if (($# < 4)); then
  echo 'Usage: launch/sweep.sh ROOT "CONFIG..." "STRATEGY..." "SEED..." [FLAG...]' >&2
  exit 2
fi
root=$1
read -ra configs <<<"$2"
read -ra strategies <<<"$3"
read -ra seeds <<<"$4"
shift 4

trap 'kill -TERM "${worker:-}" 2>/dev/null; wait; exit 143' TERM INT
failed=0
for config in "${configs[@]}"; do
  name=${config##*/}
  for strategy in "${strategies[@]}"; do
    choice=(--config.strategy="$strategy")
    [[ $strategy == default ]] && choice=()
    for seed in "${seeds[@]}"; do
      workdir=$root/${name//[:,]/_}/${strategy//:/_}/$seed
      echo "== $workdir" >&2
      "${PYTHON:-python}" -m al_jax run --workdir="$workdir" --config="$config" \
        --config.seed="$seed" ${choice[@]+"${choice[@]}"} "$@" &
      worker=$!
      wait "$worker"
      status=$?
      ((status == 130 || status == 143)) && exit "$status"
      ((status)) && failed=1
    done
  done
done
exit "$failed"
