"""Embeddings for choosing the first labels, from a network that has seen none of them."""

import contextlib
import copy
import functools
import io
import logging

import numpy as np
from etils import epath

from al_jax import parallel
from al_jax.config import Augment, Config, Contrast, flatten
from al_jax.data.images import Images
from al_jax.experiment.monitor import Monitor, scoring
from al_jax.experiment.saver import Saver
from al_jax.files import cache_folder, content_key, write_atomically
from al_jax.learners.network import NetworkLearner
from al_jax.models import weights
from al_jax.objectives import PRETRAINING_METHODS, resolve

log = logging.getLogger(__name__)


def pretraining_config(config: Config) -> Config:
    """Pretraining as a recipe of its own. It takes over only the settings that affect it."""
    own, augment = copy.deepcopy(config.pretrain), config.augment
    recipe = Config(
        seed=config.seed if own.seed is None else own.seed,
        method=own.method,
        model=own.model or config.model,
        weights=own.weights or ("" if own.model else config.weights),
        steps=own.steps,
        finetune_steps=own.steps,
        batch_size=own.batch_size,
        pixel_mean=config.pixel_mean,
        pixel_std=config.pixel_std,
        precision=config.precision,
        optimizer=own.optimizer,
        augment=Augment(augment.flip, augment.shift, augment.rotate, augment.zoom),
        contrast=Contrast(temperature=own.temperature, views=own.views),
    )
    return resolve(recipe, PRETRAINING_METHODS)


class ColdStart:
    def __init__(self, config: Config, pool: Images, fingerprint: str) -> None:
        self._recipe = recipe = pretraining_config(config)
        devices = parallel.devices_for(recipe.model, recipe.batch_size)
        self._normalise, self._fingerprint = config.pretrain.normalise, fingerprint
        self._learner = NetworkLearner(recipe, pool, 0, recipe.steps, devices)

    def embeddings(
        self, checkpoints: epath.Path, curves: epath.Path, checkpoint_seconds: float
    ) -> np.ndarray | None:
        """One row for each pool image. Only the leader, which picks, is sure to get them."""
        recipe = self._recipe
        if recipe.weights:
            log.info("The cold start uses %s.", weights.describe(recipe.weights))
        path = cache_folder("embeddings") / f"{self.key}.npy"
        # A user's own model may have been edited since.
        if parallel.from_leader(lambda: ":" not in recipe.model and path.exists()):
            log.info("Reusing the cold start's embeddings from an earlier run on these images.")
        else:
            found = self._pretrain_and_embed(checkpoints, curves, checkpoint_seconds)
            if parallel.is_leader():
                np.save(buffer := io.BytesIO(), found)
                write_atomically(path, buffer.getvalue())
        if not parallel.is_leader():
            return None
        found = np.load(path)
        if self._normalise:
            found /= np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-12)
        return found

    @functools.cached_property
    def key(self) -> str:
        settings = flatten(self._recipe)
        if self._recipe.weights:
            settings["weights"] = weights.digest(weights.locate(self._recipe.weights))
        return content_key(settings, self._fingerprint)

    def _pretrain_and_embed(
        self, checkpoints: epath.Path, curves: epath.Path, seconds: float
    ) -> np.ndarray:
        learner, pool, steps = self._learner, self._learner.pool, self._recipe.steps
        with Saver(checkpoints, lambda: (learner.snapshot(), {}), seconds) as saver:
            if found := saver.restore():
                learner.restore(found["arrays"])
            else:
                learner.initialise()
            if learner.step < steps:
                with contextlib.closing(Monitor(learner, steps, saver, curves)) as monitor:
                    monitor.train(steps)
                saver.save()
            with scoring("Embedding", len(pool), saver) as on_batch:
                return learner.score(pool, frozenset({"transfer"}), 0, on_batch)["transfer"]
