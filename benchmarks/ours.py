"""Our side of each race, through the same classes that `al_jax run` uses."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np

from al_jax import config_loader, data, parallel
from al_jax.cache import cache_folder
from al_jax.data.images import Images
from al_jax.learners.network import NetworkLearner
from al_jax.models.encoder import Encoder
from al_jax.objectives import resolve

RECIPES = {
    "mixmatch": ("diversity_cifar10", []),
    "fixmatch": ("diversity_cifar10", ["--config.method=fixmatch"]),
    "activematch": ("activematch_cifar10", ["--config.contrast.warmup=0"]),
}


def learner_for(method: str, pool: np.ndarray, *overrides: str) -> NetworkLearner:
    name, settings = RECIPES[method]
    config = resolve(config_loader.override(config_loader.load(name), [*settings, *overrides]))
    images = Images(pool, np.arange(len(pool)))
    learner = NetworkLearner(
        config, images, 10, config.steps, parallel.devices_for(config.model, config.batch_size)
    )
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
    config = config_loader.override(
        config_loader.load("pretrained"), [f"--config.weights={weights}"]
    )
    encoder = Encoder(resolve(config))

    def embed() -> object:
        for cache in ("files", "embeddings"):
            shutil.rmtree(cache_folder(cache))
        items = data.open_catalogue(str(folder))
        return data.prepare(items, data.format_for(items, config.data, encoder), encoder)

    return lambda units: [embed() for _ in range(units)]
