"""What can be had before any label: embeddings that choose the first ones, and a warm start."""

import copy
import functools
import logging

import numpy as np
from etils import epath
from flax import serialization

from al_jax import parallel
from al_jax.config import Augment, Config, Contrast, flatten, with_derived_settings
from al_jax.engine.contents import content_names
from al_jax.engine.training import Saving, Training
from al_jax.errors import UserError
from al_jax.learners.base import Learner
from al_jax.learners.network.learner import NetworkLearner
from al_jax.models import weights
from al_jax.models.network import Variables
from al_jax.objectives import PRETRAINING_METHODS, find_method
from al_jax.utils.cache import cache_folder, read_arrays
from al_jax.utils.files import content_key, write_arrays
from al_jax.utils.vectors import unit_rows

log = logging.getLogger(__name__)


def pretraining_config(config: Config) -> Config:
    """Pretraining as a recipe of its own. It takes over only the settings that affect it."""
    own, augment = copy.deepcopy(config.pretrain), config.augment
    model = own.model or config.model
    recipe = Config(
        seed=config.seed if own.seed is None else own.seed,
        method=own.method,
        model=model,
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
        options=config.options if ":" in own.method + model else {},
    )
    return with_derived_settings(recipe, find_method(own.method, PRETRAINING_METHODS).defaults)


class ColdStart:
    """A learner may have embeddings of its own. Otherwise a network is pretrained, once."""

    def __init__(self, learner: Learner, pool_fingerprint: str, curves: epath.Path, saving: Saving):
        self._learner, self._config = learner, learner.config
        self._fingerprint, self._curves, self._saving = pool_fingerprint, curves, saving
        self._pretrains = "embeddings" not in learner.gives_before_labels
        self._is_warm = self._pretrains and learner.config.pretrain.warm_start
        self._arrays: dict[str, np.ndarray] | None = None

    def check(self, needs_embeddings: bool) -> None:
        """Refuses, without computing, any pretraining that will be needed and cannot run."""
        if self._is_warm or (self._pretrains and needs_embeddings):
            self._pretraining_learner()

    def embeddings(self, checkpoints: epath.Path) -> np.ndarray:
        """A row for each pool image. Of a job's processes, only the leader is sure to get them."""
        if not self._pretrains:
            return self._learner.score(self._learner.pool, {"embeddings"})["embeddings"]
        embeddings = self._pretrained(checkpoints).get("embeddings", np.empty((0, 0), np.float32))
        return unit_rows(embeddings) if self._config.pretrain.normalise else embeddings

    def backbone(self, checkpoints: epath.Path) -> Variables | None:
        """What the learner should start from, under `pretrain.warm_start`."""
        if not self._is_warm:
            return None
        arrays = self._pretrained(checkpoints)
        return parallel.from_leader(
            lambda: serialization.msgpack_restore(arrays["backbone"].tobytes())
        )

    @functools.cached_property
    def key(self) -> str:
        """Changes with anything that changes the pretraining."""
        recipe = pretraining_config(self._config)
        return content_key(flatten(recipe) | content_names(recipe), self._fingerprint)

    def _pretraining_learner(self) -> NetworkLearner:
        config, recipe = self._config, pretraining_config(self._config)
        # Weights also set the scale of the inputs, on which both must agree.
        if self._is_warm and (recipe.model, recipe.weights) != (config.model, config.weights):
            raise UserError(
                "pretrain.warm_start needs one network. "
                "Set model and weights, and not pretrain.model or pretrain.weights."
            )
        return NetworkLearner(recipe, self._learner.pool, 0, recipe.steps)

    def _pretrained(self, checkpoints: epath.Path) -> dict[str, np.ndarray]:
        """The "embeddings" and any "backbone", through the cache."""
        if self._arrays is not None:
            return self._arrays
        learner = self._pretraining_learner()
        if learner.config.weights:
            log.info("The cold start uses %s.", weights.describe(learner.config.weights))
        path = cache_folder("embeddings") / f"{self.key}.npz"
        arrays = (read_arrays(path) if parallel.is_leader() else None) or {}
        wanted = {"embeddings", "backbone"} if self._is_warm else {"embeddings"}
        if parallel.from_leader(lambda: wanted <= arrays.keys()):
            log.info("Reusing the cold start from an earlier run on these images.")
        else:
            arrays = self._pretrain(learner, checkpoints)
            if parallel.is_leader():
                write_arrays(path, arrays)
        self._arrays = arrays
        return arrays

    def _pretrain(self, learner: NetworkLearner, checkpoints: epath.Path) -> dict[str, np.ndarray]:
        with Training(learner, checkpoints, self._curves / "pretraining", self._saving) as training:
            if training.restore() is None:
                learner.initialise()
            if learner.step < learner.planned_steps:
                training.train(learner.planned_steps)
                training.save()
            embeddings = training.score("Embedding", learner.pool, {"transfer"})["transfer"]
        if not self._is_warm:
            return {"embeddings": embeddings}
        collections = learner.weights().items()
        backbone = {name: parts["backbone"] for name, parts in collections if "backbone" in parts}
        packed = np.frombuffer(serialization.msgpack_serialize(backbone), np.uint8)
        return {"embeddings": embeddings, "backbone": packed}
