#!/usr/bin/env bash
# Compares the candidate parts of fast_cifar10 in miniature, one change at a time.
#
#   launch/fast_parts.sh DATA ROOT
#
# DATA should hold training images only, of about 32 pixels. A fifth is held out, so that no test
# label takes part in the choice. Run it again to resume. SEEDS and PYTHON replace the defaults.
set -euo pipefail
usage='Usage: launch/fast_parts.sh DATA ROOT'
data=${1:?$usage}
root=${2:?$usage}

miniature="model=small data.pool_size=10000 data.test_size=2000 pixel_mean=0.5 pixel_std=0.5
  batch_size=32 unlabelled_ratio=2 steps=400 finetune_steps=300 augment.shift=0.07 augment.cutout=0.3
  pretrain.steps=1500 pretrain.batch_size=64 pretrain.optimizer.learning_rate=0.1"
base="pretrain.method=simclr pretrain.warm_start=true initial=maxherding method=freematch
  contrast.weight=0 strategy=even_herding"
changes=(
  ""
  "pretrain.method=rotnet pretrain.batch_size=32" pretrain.warm_start=false
  initial={random,kmeans++}
  method=fixmatch "method=mixmatch unlabelled_ratio=1" contrast.weight=1
  strategy={random,consistency_embedding,margin}
  "strategy=margin contrast.weight=1"
)

for seed in ${SEEDS:-0 1 2}; do
  for change in "${changes[@]}"; do
    flags=()
    for setting in $miniature $base $change seed="$seed"; do
      flags+=("--config.$setting")
    done
    name=${change:-base}
    "${PYTHON:-python}" -m al_jax run --config=fast_cifar10 --data="$data" \
      --workdir="$root/${name// /,}/$seed" "${flags[@]}"
  done
done
"${PYTHON:-python}" -m al_jax report --out="${root%/}_report" "$root"
