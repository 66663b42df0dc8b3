#!/usr/bin/env bash
# Runs al_jax on every host of an existing Cloud TPU pod slice. Run it again after a pre-emption.
#
#   launch/tpu_pod.sh NAME ZONE --config=diversity_cifar10 --workdir=gs://BUCKET/run
#
# It installs this checkout on the hosts and prepares the data there. The arguments after ZONE go
# to `al_jax run`. PYTHON names the hosts' interpreter, which must be 3.11 or newer.
set -euo pipefail
usage='Usage: launch/tpu_pod.sh NAME ZONE FLAG...'
name=${1:?$usage}
zone=${2:?$usage}
shift 2

on_every_host() {
  gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$1"
}

wheels=$(mktemp -d)
trap 'rm -r "$wheels"' EXIT
python -m pip wheel --quiet --no-deps --wheel-dir="$wheels" "$(dirname "$0")/.."
wheel=$(basename "$wheels"/*.whl)
gcloud compute tpus tpu-vm scp "$wheels/$wheel" "$name:" --zone="$zone" --worker=all
on_every_host "${PYTHON:-python3} -m venv al_jax_env &&
  al_jax_env/bin/pip install --quiet 'jax[tpu]' '${wheel}[tfds,gcs]' &&
  al_jax_env/bin/pip install --quiet --force-reinstall --no-deps '$wheel'"

recipe=(prepare)
for argument in "$@"; do
  case $argument in --config* | --data=*) recipe+=("$argument") ;; esac
done
on_every_host "JAX_PLATFORMS=cpu al_jax_env/bin/al_jax $(printf '%q ' "${recipe[@]}")"
on_every_host "al_jax_env/bin/al_jax run --detect_cluster $(printf '%q ' "$@")"
