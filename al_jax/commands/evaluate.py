"""`al_jax eval`: the accuracy of one round's weights."""

import dataclasses
import json

import numpy as np

from al_jax import data, parallel
from al_jax.checkpoint import Checkpoints
from al_jax.commands import Call
from al_jax.commands.recipe import stored_manifest
from al_jax.data.images import Images
from al_jax.errors import UserError, unknown
from al_jax.experiment.monitor import progress_bar
from al_jax.experiment.oracle import grade
from al_jax.experiment.workdir import Manifest, Workdir
from al_jax.learners.inference import Scorer
from al_jax.models import build_network
from al_jax.objectives import heads, phases


def main(call: Call) -> None:
    workdir = Workdir(call.workdir)
    manifest = stored_manifest(workdir)
    if manifest is None:
        raise UserError(f"There is no run in {workdir.path}.")
    found = parallel.from_leader(lambda: _restore(workdir, call.round))
    images, labels = _test_set(call, manifest)

    config, devices = manifest.config, parallel.Devices()
    network = build_network(config, heads(phases(config, len(manifest.classes), devices)), devices)
    with progress_bar("Evaluating", len(images), "image", delay=2) as bar:
        scores = Scorer(network, config, devices).score(
            devices.replicate(found["arrays"]), images, frozenset({"probabilities"}), 0, bar.update
        )
    grades = grade(scores["probabilities"], labels, manifest.classes)
    if parallel.is_leader():
        print(json.dumps({**found["record"], "images": len(images), **grades}))


def _restore(workdir: Workdir, number: int | None) -> dict:
    kept = Checkpoints(workdir.rounds, read_only=True) if workdir.rounds.exists() else None
    if kept is None or not kept.numbers():
        raise UserError(f"The run in {workdir.path} has not finished a round yet.")
    last = max(kept.numbers())
    if number is not None and not 0 <= number <= last:
        raise UserError(f"There is no round {number}; the run has finished rounds 0 to {last}.")
    return kept.restore(last if number is None else number)


def _test_set(call: Call, manifest: Manifest) -> tuple[Images, np.ndarray]:
    settings = manifest.config.data
    settings = dataclasses.replace(settings, source=call.inputs or call.data or settings.source)
    if not call.inputs:
        dataset = data.load(settings)
        manifest.require_same_data(data.absolute(settings.source), dataset.fingerprint)
        return dataset.test, dataset.test_labels
    images, names = data.load_for_evaluation(settings, manifest.pixel_format)
    labels = {name: label for label, name in enumerate(manifest.classes)}
    if strange := set(names.tolist()) - labels.keys():
        raise unknown("class", min(strange), labels)
    return images, np.array([labels[name] for name in names])
