"""Nearest-neighbour accuracy of each self-supervised embedding, and of an untrained network's.

    python -m benchmarks.neighbours CONFIG DATA METHOD[,METHOD...] [--config.a.b=value...]

The method `none` is the untrained network. Each test image takes the label of its nearest pool
image, by cosine.
"""

import sys

from sklearn.neighbors import KNeighborsClassifier

from al_jax import data, parallel
from al_jax.commands import Call
from al_jax.commands.recipe import requested_config
from al_jax.experiment.cold_start import pretraining_config
from al_jax.learners.network import NetworkLearner


def accuracy(name: str, source: str, method: str, overrides: list[str]) -> float:
    choice = "--config.pretrain." + ("steps=0" if method == "none" else f"method={method}")
    config = requested_config(Call(config=name, data=source, overrides=(*overrides, choice)))
    dataset, recipe = data.load(config.data), pretraining_config(config)
    learner = NetworkLearner(recipe, dataset.pool, 0, recipe.steps, parallel.Devices())
    learner.initialise()
    list(learner.train(recipe.steps))
    pool, test = (
        learner.score(images, frozenset({"transfer"}))["transfer"]
        for images in (dataset.pool, dataset.test)
    )
    neighbours = KNeighborsClassifier(1, metric="cosine").fit(pool, dataset.pool_labels)
    return neighbours.score(test, dataset.test_labels)


if __name__ == "__main__":
    for chosen in sys.argv[3].split(","):
        print(f"{chosen}: {accuracy(*sys.argv[1:3], chosen, sys.argv[4:]):.2%}", flush=True)
