"""`al_jax run`: an experiment with hidden labels as the oracle."""

import contextlib
import logging
from typing import Any

from al_jax import data, parallel
from al_jax.commands import Call
from al_jax.commands.recipe import requested_config, stored_manifest
from al_jax.config import Config
from al_jax.data import split
from al_jax.errors import UserError
from al_jax.experiment.contents import content_names
from al_jax.experiment.loop import Experiment
from al_jax.experiment.manifest import Manifest
from al_jax.experiment.plan import plan
from al_jax.experiment.saver import deferred_signals
from al_jax.experiment.workdir import Workdir
from al_jax.models.encoder import encoder_for

log = logging.getLogger(__name__)
# With fewer labelled images a step, a device spends its time exchanging batch statistics.
SMALLEST_USEFUL_SHARE = 32


def main(call: Call) -> None:
    workdir = Workdir(call.workdir)
    stored = stored_manifest(workdir)
    config = requested_config(call, stored.config if stored else None)
    if stored and (differences := stored.settings_that_differ(config)):
        raise UserError(
            f"{workdir.path} was started with {'; '.join(differences[:3])}. "
            "Use a new work directory for other settings."
        )
    parallel.announce(config.precision)
    _advise_on_devices(config)
    manifest, dataset = _continued(stored, config) if stored else _started(config)
    if dataset.fingerprint != parallel.from_leader(lambda: dataset.fingerprint):
        raise UserError(f"This host's {config.data.source} differs from the first host's.")
    experiment = Experiment(manifest, dataset, workdir, call.checkpoint_seconds)

    with contextlib.ExitStack() as held:

        def claim() -> None:
            held.enter_context(workdir.locked())
            found = workdir.read_manifest()
            if (found and Manifest.from_json(found)) != stored:
                raise UserError(f"Another al_jax process has just changed {workdir.path}.")
            if manifest != stored:
                workdir.write_manifest(manifest)

        held.enter_context(deferred_signals())
        parallel.from_leader(claim)
        rounds = experiment.run()
    if parallel.is_leader():
        print(table(rounds))


def _started(config: Config) -> tuple[Manifest, data.Dataset]:
    if config.is_frozen:
        data.refuse_two_kinds(config.data.source)
    dataset = data.load(config.data, encoder_for(config))
    manifest = Manifest(
        config,
        dataset.fingerprint,
        dataset.classes,
        dataset.format,
        planned_steps=plan(config)[-1].end,
        takes_images=dataset.has_images,
        precision=parallel.compute_dtype(config.precision).name,
        split_version=split.VERSION,
        source_fingerprint=dataset.source_fingerprint,
        test_images=len(dataset.test),
        contents=content_names(config),
    )
    return manifest, dataset


def _continued(stored: Manifest, config: Config) -> tuple[Manifest, data.Dataset]:
    manifest = stored.continued_with(config)
    dataset = data.load(config.data, encoder_for(config), stored.pixel_format, stored.split_version)
    stored.require_same_data(config.data.source, dataset.fingerprint)
    return manifest, dataset


def _advise_on_devices(config: Config) -> None:
    count = parallel.Devices().count
    is_thin = count > 1 and config.batch_size < SMALLEST_USEFUL_SHARE * count
    if is_thin and parallel.on_accelerator() and not config.is_frozen:
        log.info(
            "Each device gets only %d labelled images a step. "
            "For several seeds, `al_jax sweep` is quicker: it gives each GPU a run of its own.",
            config.batch_size // count,
        )


def table(rounds: list[dict[str, Any]]) -> str:
    row = "{round:>5}  {labels:>6}  {step:>9}  {accuracy:>8.2%}  {median_accuracy:>7.2%}"
    return "\n".join(["round  labels       step  accuracy   median", *map(row.format_map, rounds)])
