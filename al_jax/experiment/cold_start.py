"""A network that has seen no label: its embeddings choose the first ones."""

import contextlib
import copy
import functools
import logging
from typing import NamedTuple

import numpy as np
from etils import epath
from flax import serialization

from al_jax import parallel
from al_jax.cache import cache_folder, read_arrays
from al_jax.config import Augment, Config, Contrast, flatten
from al_jax.data.images import Images
from al_jax.errors import UserError
from al_jax.experiment.contents import content_names
from al_jax.experiment.monitor import Monitor, scoring
from al_jax.experiment.saver import Saver
from al_jax.files import content_key, write_arrays
from al_jax.learners.network import NetworkLearner
from al_jax.models import weights
from al_jax.models.network import Variables
from al_jax.objectives import PRETRAINING_METHODS, resolve
from al_jax.vectors import unit_rows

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


class Start(NamedTuple):
    embeddings: np.ndarray | None  # A row for each pool image. Only the leader, which picks.
    backbone: Variables | None  # For the classifier to begin from, under `pretrain.warm_start`.


class ColdStart:
    def __init__(self, config: Config, pool: Images, fingerprint: str) -> None:
        self._recipe = recipe = pretraining_config(config)
        # Weights also set the scale of the inputs, on which both must agree.
        is_one_network = (recipe.model, recipe.weights) == (config.model, config.weights)
        if config.pretrain.warm_start and not is_one_network:
            raise UserError(
                "pretrain.warm_start needs one network. "
                "Set model and weights, and not pretrain.model or pretrain.weights."
            )
        devices = parallel.devices_for(recipe.model, recipe.batch_size)
        self._settings, self._fingerprint = config.pretrain, fingerprint
        self._learner = NetworkLearner(recipe, pool, 0, recipe.steps, devices)

    def run(self, checkpoints: epath.Path, curves: epath.Path, checkpoint_seconds: float) -> Start:
        recipe, warm = self._recipe, self._settings.warm_start
        if recipe.weights:
            log.info("The cold start uses %s.", weights.describe(recipe.weights))
        # Only the leader holds the arrays, which are the embeddings and any backbone.
        path = cache_folder("embeddings") / f"{self.key}.npz"
        arrays = (read_arrays(path) if parallel.is_leader() else None) or {}
        if parallel.from_leader(
            lambda: "embeddings" in arrays and ("backbone" in arrays or not warm)
        ):
            log.info("Reusing the cold start from an earlier run on these images.")
        else:
            arrays = {
                "embeddings": self._pretrain_and_embed(checkpoints, curves, checkpoint_seconds)
            }
            if warm:
                packed = serialization.msgpack_serialize(self._backbone())
                arrays["backbone"] = np.frombuffer(packed, np.uint8)
            if parallel.is_leader():
                write_arrays(path, arrays)
        backbone = None
        if warm:
            backbone = parallel.from_leader(
                lambda: serialization.msgpack_restore(arrays["backbone"].tobytes())
            )
        if not parallel.is_leader():
            return Start(None, backbone)
        found = arrays["embeddings"]
        return Start(unit_rows(found) if self._settings.normalise else found, backbone)

    @functools.cached_property
    def key(self) -> str:
        return content_key(flatten(self._recipe) | content_names(self._recipe), self._fingerprint)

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

    def _backbone(self) -> Variables:
        collections = self._learner.weights().items()
        return {name: parts["backbone"] for name, parts in collections if "backbone" in parts}
