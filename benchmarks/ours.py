"""Our side of each race, through the same classes that `al_jax run` uses."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from al_jax import data
from al_jax.cli.overrides import settings
from al_jax.data.images import Images
from al_jax.engine.recipe import Request, resolved_config
from al_jax.learners.network.learner import NetworkLearner
from al_jax.models.encoder import Encoder
from al_jax.utils.cache import cache_folder

RECIPES = {
    "mixmatch": ("diversity_cifar10", []),
    "fixmatch": ("diversity_cifar10", ["--config.method=fixmatch"]),
    "activematch": ("activematch_cifar10", ["--config.contrast.warmup=0"]),
}


def learner_for(method: str, pool: np.ndarray, *overrides: str) -> NetworkLearner:
    name, own = RECIPES[method]
    config = resolved_config(Request(name, None, settings([*own, *overrides])))
    learner = NetworkLearner(config, Images.of(pool), 10, config.steps)
    learner.initialise()
    learner.set_labels(np.arange(200), np.arange(200) % 10)
    return learner


def training(method: str, pool: np.ndarray, joint_batch: bool) -> Callable[[int], object]:
    learner = learner_for(method, pool, f"--config.fixmatch.joint_batch={joint_batch}")
    return lambda steps: list(learner.train(learner.step + steps))


def variances(pool: np.ndarray, images_per_unit: int) -> Callable[[int], object]:
    learner, needs = learner_for("mixmatch", pool), frozenset({"embeddings", "variances"})

    def work(units: int) -> object:
        images = Images(pool, np.arange(units * images_per_unit) % len(pool))
        return learner.score(images, needs)

    return work


def embedding(folder: Path, weights: str) -> Callable[[int], object]:
    """From the folder's listing to the cache, which is emptied for each pass."""
    config = resolved_config(Request("pretrained", None, {"weights": weights}))
    encoder = Encoder(config)

    def embed() -> object:
        for cache in ("files", "embeddings"):
            shutil.rmtree(cache_folder(cache))
        items = data.open_catalogue(str(folder))
        return data.prepare(items, data.format_for(items, config.data, encoder), encoder)

    return lambda units: [embed() for _ in range(units)]
