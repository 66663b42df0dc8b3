#!/usr/bin/env bash
# Runs al_jax on every host of an existing Cloud TPU pod slice. Run it again after a pre-emption.
#
#   launch/tpu_pod.sh NAME ZONE --config=diversity_cifar10 --workdir=gs://BUCKET/run
#
# It installs this checkout on the hosts and prepares the data there. The arguments after ZONE go
# to `al_jax run`, which goes on if the connection drops. PYTHON is the hosts' interpreter, or a
# version for uv to fetch.
set -euo pipefail
usage='Usage: launch/tpu_pod.sh NAME ZONE FLAG...'
name=${1:?$usage}
zone=${2:?$usage}
shift 2
here=$(dirname "$0")
job=$(date +%Y%m%d-%H%M%S)-$$

on_every_host() {
  gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all \
    --command="bash detached.sh $job-$1 bash -c $(printf '%q' "$2")"
}

wheels=$(mktemp -d)
trap 'rm -r "$wheels"' EXIT
python -m pip wheel --quiet --no-deps --wheel-dir="$wheels" "$here/.."
wheel=$(basename "$wheels"/*.whl)
gcloud compute tpus tpu-vm scp "$wheels/$wheel" "$here/detached.sh" "$name:" \
  --zone="$zone" --worker=all

# The image's own Python may be too old, and serves only to fetch uv.
on_every_host install "python3 -m pip install --quiet --upgrade --target al_jax_uv uv &&
  al_jax_uv/bin/uv venv --quiet --allow-existing --python $(printf '%q' "${PYTHON:-3.12}") al_jax_env &&
  al_jax_uv/bin/uv pip install --quiet --python al_jax_env --reinstall-package al_jax \
    'jax[tpu]' './${wheel}[tfds,gcs]'"

recipe=(prepare)
for argument in "$@"; do
  case $argument in --config* | --data=*) recipe+=("$argument") ;; esac
done
on_every_host prepare "al_jax_env/bin/al_jax $(printf '%q ' "${recipe[@]}")"
on_every_host run "exec al_jax_env/bin/al_jax run --detect_cluster $(printf '%q ' "$@")"
