"""What the finished rounds of an experiment left: their weights, and the data that they saw."""

import dataclasses
from typing import Any

from al_jax import data, parallel
from al_jax.classifier import Classifier
from al_jax.errors import UserError
from al_jax.experiment.manifest import Manifest
from al_jax.experiment.workdir import Workdir
from al_jax.models.encoder import encoder_for


def restore(
    workdir: Workdir, manifest: Manifest, number: int | None
) -> tuple[Classifier, dict[str, Any]]:
    """The classifier of a round, by default the last, and the round's number and label count."""
    if manifest.config.is_frozen and manifest.takes_images:
        # The run kept only a head, which is of no use on other weights.
        manifest.continued_with(manifest.config)
    found = parallel.from_leader(lambda: _read(workdir, number))
    parts = manifest.config, manifest.classes, manifest.pixel_format, found["arrays"]
    devices = parallel.devices_for(manifest.config.model, manifest.config.batch_size)
    return Classifier(*parts, manifest.takes_images, devices), found["record"]


def dataset_of(manifest: Manifest, moved_to: str | None) -> data.Dataset:
    """Refuses data that is not what the run was started with."""
    # Embeddings are cached by precision, and this process may be on other devices than the run's.
    config = dataclasses.replace(
        manifest.config, precision=manifest.precision or manifest.config.precision
    )
    settings = dataclasses.replace(config.data, source=moved_to or config.data.source)
    dataset = data.load(
        settings, encoder_for(config), manifest.pixel_format, manifest.split_version
    )
    manifest.require_same_data(data.absolute(settings.source), dataset.fingerprint)
    return dataset


def _read(workdir: Workdir, number: int | None) -> dict:
    from al_jax.checkpoint import Checkpoints  # Orbax takes a second to import.

    kept = Checkpoints(workdir.rounds, read_only=True) if workdir.rounds.exists() else None
    if kept is None or not kept.numbers():
        raise UserError(f"The run in {workdir.path} has not finished a round yet.")
    last = max(kept.numbers())
    if number is not None and not 0 <= number <= last:
        raise UserError(f"There is no round {number}; the run has finished rounds 0 to {last}.")
    return kept.restore(last if number is None else number)
