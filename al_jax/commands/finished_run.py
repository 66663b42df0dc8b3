"""The round of an experiment that a call names."""

import logging
from typing import Any

from al_jax import parallel
from al_jax.classifier import Classifier
from al_jax.commands import Call
from al_jax.commands.recipe import stored_manifest
from al_jax.errors import UserError
from al_jax.experiment import rounds
from al_jax.experiment.manifest import Manifest
from al_jax.experiment.workdir import Workdir

log = logging.getLogger(__name__)


def classifier(call: Call) -> Classifier:
    if call.data:
        log.warning("--data is not used: a finished round needs no data.")
    return restore(call)[1]


def restore(call: Call) -> tuple[Manifest, Classifier, dict[str, Any]]:
    """The run's manifest, the round's classifier, and its number and label count."""
    workdir = Workdir(call.workdir)
    manifest = stored_manifest(workdir)
    if manifest is None:
        raise UserError(f"There is no run in {workdir.path}.")
    if call.labels:
        raise UserError(f"{workdir.path} holds an experiment, which takes no --labels.")
    if call.config or call.overrides:
        log.warning("--config is not used: %s keeps the settings of its run.", workdir.path)
    parallel.announce(manifest.config.precision)
    return manifest, *rounds.restore(workdir, manifest, call.round)
