"""The classifier that a round of an experiment left."""

from typing import Any

from al_jax import parallel
from al_jax.classifier import Classifier
from al_jax.commands import Call
from al_jax.commands.recipe import stored_manifest
from al_jax.errors import UserError
from al_jax.experiment.workdir import Manifest, Workdir


def classifier(call: Call) -> Classifier:
    return restore(call)[0]


def restore(call: Call) -> tuple[Classifier, Manifest, dict[str, Any]]:
    """With the run's manifest, and the round's number and label count."""
    workdir = Workdir(call.workdir)
    manifest = stored_manifest(workdir)
    if manifest is None:
        raise UserError(f"There is no run in {workdir.path}.")
    if call.labels:
        raise UserError(f"{workdir.path} holds an experiment, which takes no --labels.")
    found = parallel.from_leader(lambda: _round(workdir, call.round))
    parts = manifest.config, manifest.classes, manifest.pixel_format, found["arrays"]
    devices = parallel.devices_for(manifest.config.model, manifest.config.batch_size)
    return Classifier(*parts, manifest.takes_images, devices), manifest, found["record"]


def _round(workdir: Workdir, number: int | None) -> dict:
    from al_jax.checkpoint import Checkpoints  # Orbax takes a second to import.

    kept = Checkpoints(workdir.rounds, read_only=True) if workdir.rounds.exists() else None
    if kept is None or not kept.numbers():
        raise UserError(f"The run in {workdir.path} has not finished a round yet.")
    last = max(kept.numbers())
    if number is not None and not 0 <= number <= last:
        raise UserError(f"There is no round {number}; the run has finished rounds 0 to {last}.")
    return kept.restore(last if number is None else number)
