"""Trains a project's network, from where its last labels left it."""

import contextlib
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock
import numpy as np

from al_jax import parallel
from al_jax.config import flatten
from al_jax.data.images import fingerprint
from al_jax.experiment.cold_start import ColdStart, Start
from al_jax.experiment.contents import content_names
from al_jax.experiment.monitor import Monitor
from al_jax.experiment.plan import plan
from al_jax.experiment.saver import Saver, deferred_signals
from al_jax.files import content_key
from al_jax.learners.network import NetworkLearner
from al_jax.project.pool import Standing
from al_jax.project.project import Project

log = logging.getLogger(__name__)
# Changing these leaves a trained network as good as it was.
SELECTION_SETTINGS = (
    "data.source",
    "initial",
    "strategy",
    "temperature",
    "augmentations",
    "pretrain.",
)


def cold_start(project: Project) -> np.ndarray:
    with _alone(project):
        embeddings = _pretrained(project).embeddings
    assert embeddings is not None
    return embeddings


def _pretrained(project: Project) -> Start:
    pool, workdir = project.pool, project.workdir
    start = ColdStart(project.config, pool.inputs, fingerprint(pool.digests))
    folders = workdir.pretraining / start.key, workdir.tensorboard / "pretraining"
    found = start.run(*folders, project.checkpoint_seconds)
    shutil.rmtree(workdir.pretraining, ignore_errors=True)
    return found


def trained(project: Project, standing: Standing) -> NetworkLearner:
    """More labels continue the training. A correction or a new class starts it again."""
    config, pool, workdir, classes = project.config, project.pool, project.workdir, standing.classes
    stages = [stage for each in plan(config) for stage in each.stages]
    devices = parallel.devices_for(config.model, config.batch_size)
    learner = NetworkLearner(config, pool.inputs, len(classes), stages[-1].end, devices)
    every_setting = flatten(config) | content_names(config)
    settings = {k: v for k, v in every_setting.items() if not k.startswith(SELECTION_SETTINGS)}
    if warm := config.pretrain.warm_start:
        settings |= {k: v for k, v in every_setting.items() if k.startswith("pretrain.")}
    taught = {pool.images[row]: label for row, label in standing.taught.items()}
    # An experiment would have trained for this long by the time that it had these labels.
    until = next((stage.end for stage in stages if stage.labels >= len(taught)), stages[-1].end)
    record = {"recipe": content_key(settings, project.pixel_format, classes), "taught": taught}

    def snapshot() -> tuple[dict, dict]:
        return learner.snapshot(), record | {"until": until}

    with _alone(project), Saver(workdir.checkpoints, snapshot, project.checkpoint_seconds) as saver:
        found = saver.restore()
        before: dict = found["record"] if found else {"recipe": None}
        if (
            found
            and before["recipe"] == record["recipe"]
            and before["taught"].items() <= taught.items()
        ):
            learner.restore(found["arrays"])
            further = learner.step + min(config.steps, config.finetune_steps)
            until = before["until"] if before["taught"] == taught else max(until, further)
        else:
            learner.initialise(_pretrained(project).backbone if warm else None)
        if learner.step < until:
            labels = np.searchsorted(classes, list(standing.taught.values()))
            learner.set_labels(np.array(list(standing.taught)), labels)
            with contextlib.closing(Monitor(learner, until, saver, workdir.tensorboard)) as monitor:
                monitor.train(until)
            saver.save()
    return learner


@contextlib.contextmanager
def _alone(project: Project) -> Iterator[None]:
    lock = filelock.FileLock(Path(project.workdir.path, "lock"))
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        log.info("Waiting for another al_jax process to finish training here.")
        lock.acquire()
    try:
        with deferred_signals():
            yield
    finally:
        lock.release()
