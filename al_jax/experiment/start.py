"""`al_jax.run`: starts an experiment in a work directory, or resumes the one that is there."""

import contextlib
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from al_jax import data as sources
from al_jax import parallel
from al_jax.config import Config
from al_jax.data import Dataset, split
from al_jax.engine.contents import content_names
from al_jax.engine.plan import plan
from al_jax.engine.recipe import Request, globs, resolved_config
from al_jax.engine.training import Saving
from al_jax.engine.workdir import Workdir, write_manifest
from al_jax.errors import UserError
from al_jax.experiment.loop import Experiment
from al_jax.experiment.manifest import Manifest, read_manifest, shared_manifest
from al_jax.learners import learner_type

log = logging.getLogger(__name__)
# With fewer labelled images a step, a device spends its time exchanging batch statistics.
SMALLEST_USEFUL_SHARE = 32


def run(
    config: str | os.PathLike | Config | None,
    workdir: str | os.PathLike,
    data: str | os.PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    exclude: Sequence[str] = (),
    checkpoint_seconds: float = 300,
    handle_signals: bool = False,
) -> list[dict[str, Any]]:
    """Runs an active-learning experiment, in which the data's own labels play the oracle.

    It is `al_jax run`. A second call resumes a stopped run, and returns at once if it has finished.

    Args:
      config: A `Config`, a bundled one's name such as "digits:badge", or a file. None means the
        work directory's, or else the default for the data.
      workdir: Where the run is kept. It may be a `gs://` path.
      data: A folder of class folders, an `.npz`, "digits" or "tfds:NAME". None means the config's.
      settings: Changes to the config by dotted name, such as `{"optimizer.learning_rate": 0.01}`.
      exclude: Globs of files to leave out of a folder, such as `["*_mask.png"]`.
      checkpoint_seconds: The time between checkpoints.
      handle_signals: Save and raise `Interrupted` on SIGTERM or Ctrl-C. Only for the main thread.

    Returns:
      A dict for each round, as in `results.json`: `labels`, `accuracy`, `selected` and more.

    Raises:
      ValueError: The arguments are wrong, or differ from those that the run was started with.

    Example:
      >>> rounds = al_jax.run("digits", "runs/badge", settings={"strategy": "badge"})
      >>> [(each["labels"], each["accuracy"]) for each in rounds]
    """
    folder, saving = Workdir(workdir), Saving(checkpoint_seconds, handle_signals)
    stored = shared_manifest(folder)
    request = Request(config, data, settings or {}, globs(exclude))
    recipe = resolved_config(request, stored.config if stored else None)
    if stored and (differences := stored.settings_that_differ(recipe)):
        raise UserError(
            f"{folder.path} was started with {'; '.join(differences[:3])}. "
            "Use a new work directory for other settings."
        )
    parallel.announce(recipe.precision)
    _advise_on_devices(recipe)
    manifest, dataset = _continued(stored, recipe) if stored else _started(recipe)
    if dataset.fingerprint != parallel.from_leader(lambda: dataset.fingerprint):
        raise UserError(f"This host's {recipe.data.source} differs from the first host's.")
    experiment = Experiment(manifest, dataset, folder, saving)

    with contextlib.ExitStack() as held:

        def claim() -> None:
            held.enter_context(folder.locked())
            if read_manifest(folder) != stored:
                raise UserError(f"Another al_jax process has just changed {folder.path}.")
            if manifest != stored:
                write_manifest(folder.run_manifest, manifest)

        held.enter_context(saving.signals())
        parallel.from_leader(claim)
        return experiment.run()


def _started(config: Config) -> tuple[Manifest, Dataset]:
    if encoder := learner_type(config).encoder(config):
        sources.refuse_two_kinds(config.data.source)
    dataset = sources.load(config.data, encoder)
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


def _continued(stored: Manifest, config: Config) -> tuple[Manifest, Dataset]:
    manifest = stored.continued_with(config)
    encoder = learner_type(config).encoder(config)
    dataset = sources.load(config.data, encoder, stored.pixel_format, stored.split_version)
    stored.require_same_data(config.data.source, dataset.fingerprint)
    return manifest, dataset


def _advise_on_devices(config: Config) -> None:
    count = parallel.Devices().count
    is_thin = count > 1 and config.batch_size < SMALLEST_USEFUL_SHARE * count
    if is_thin and parallel.on_accelerator() and plan(config)[-1].end:
        log.info(
            "Each device gets only %d labelled images a step. "
            "For several seeds, `al_jax sweep` is quicker: it gives each GPU a run of its own.",
            config.batch_size // count,
        )
