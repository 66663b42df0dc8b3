"""Brings a project's learner up to date with its labels, from where the last ones left it."""

import contextlib
import shutil
from collections.abc import Iterator

import numpy as np

from al_jax.config import flatten
from al_jax.engine.cold_start import ColdStart
from al_jax.engine.contents import content_names
from al_jax.engine.plan import plan
from al_jax.engine.training import Training
from al_jax.learners.base import Learner
from al_jax.project.pool import PoolLabels
from al_jax.project.workspace import Workspace
from al_jax.utils.files import content_key, fingerprint

# By the start of their names: changing these leaves a trained network as good as it was.
SELECTION_SETTINGS = ("data.source", "initial", "strategy", "temperature", "augmentations")


def first_embeddings(workspace: Workspace, learner: Learner) -> np.ndarray:
    """What chooses the images to label until there are two classes."""
    cold_start = _cold_start(workspace, learner)
    if not learner.needs_checkpoints:
        return cold_start.embeddings(workspace.workdir.pretraining)
    with _alone(workspace):
        return cold_start.embeddings(workspace.workdir.pretraining / cold_start.key)


def train(workspace: Workspace, learner: Learner, pool_labels: PoolLabels) -> None:
    """More labels continue any saved training. A correction or a new class starts it again."""
    train_labels = pool_labels.train
    numbered = pool_labels.numbered()
    learner.set_labels(np.array(list(numbered), int), np.array(list(numbered.values()), int))
    learner.set_class_names(pool_labels.classes)
    if not learner.needs_checkpoints:
        learner.fit()
        return

    workdir, config = workspace.workdir, workspace.config
    # An experiment would have trained for this long by the time that it had these labels.
    stages = [stage for each in plan(config) for stage in each.stages]
    until = next((s.end for s in stages if s.labels >= len(train_labels)), stages[-1].end)
    recipe = _recipe(workspace, pool_labels.classes)
    labels = {workspace.pool.images[row]: label for row, label in train_labels.items()}

    def record() -> dict:
        return {"recipe": recipe, "labels": labels, "until": until}

    def leads_here(saved: dict) -> bool:
        return saved["recipe"] == recipe and saved["labels"].items() <= labels.items()

    folders = workdir.checkpoints, workdir.tensorboard
    with _alone(workspace), Training(learner, *folders, workspace.saving, record) as training:
        if saved := training.restore(leads_here):
            further = learner.step + min(config.steps, config.finetune_steps)
            until = saved["until"] if saved["labels"] == labels else max(until, further)
        else:
            cold_start = _cold_start(workspace, learner)
            warm = config.pretrain.warm_start
            learner.initialise(
                cold_start.backbone(workdir.pretraining / cold_start.key) if warm else None
            )
        if learner.step < until:
            training.train(until)
            training.save()


def _recipe(workspace: Workspace, classes: list[str]) -> str:
    """Changes with anything but the labels that would make saved training of no use."""
    config = workspace.config
    ignored = (
        SELECTION_SETTINGS if config.pretrain.warm_start else (*SELECTION_SETTINGS, "pretrain.")
    )
    settings = flatten(config) | content_names(config)
    relevant = {name: value for name, value in settings.items() if not name.startswith(ignored)}
    return content_key(relevant, workspace.pixel_format, classes)


def _cold_start(workspace: Workspace, learner: Learner) -> ColdStart:
    pool_fingerprint = fingerprint(workspace.pool.pixel_hashes)
    return ColdStart(learner, pool_fingerprint, workspace.workdir.tensorboard, workspace.saving)


@contextlib.contextmanager
def _alone(workspace: Workspace) -> Iterator[None]:
    """Only one process trains at a time. Pretraining that has finished is in the cache."""
    with workspace.workdir.locked(wait=True), workspace.saving.signals():
        yield
        shutil.rmtree(workspace.workdir.pretraining, ignore_errors=True)
