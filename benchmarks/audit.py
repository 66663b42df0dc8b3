"""How often the audit's interval holds the true accuracy, in whole labelling loops.

    python -m benchmarks.audit SET.npz

Each trial labels 20 images of a fresh pool, draws an audit of 40, and labels 60 more.
"""

import sys

import numpy as np

import al_jax
from al_jax.data.images import Images
from al_jax.engine import config_loader
from al_jax.learners.graph.learner import GraphLearner
from al_jax.project import audit

TRIALS, POOL, AUDITED = 200, 1000, 40


def trial(points: np.ndarray, labels: np.ndarray, number: int) -> tuple[float, float, float, float]:
    """The truth, the estimate and its interval."""
    config, rows = config_loader.load("pretrained"), np.arange(len(points))
    learner = GraphLearner(config, Images(points, rows), labels.max() + 1)
    taught, drawn = np.empty(0, int), np.empty(0, int)
    for budget, needs in [(20, {"embeddings"}), (60, {"embeddings", "probabilities"})]:
        free, found = np.delete(rows, drawn), learner.score(learner.pool, frozenset(needs))
        evidence = {name: values[free] for name, values in found.items()}
        picks = al_jax.select(
            budget=budget,
            strategy=config.strategy,
            labelled=np.searchsorted(free, taught),
            **evidence,
        )
        taught = np.concatenate([taught, free[picks]])
        learner.set_labels(taught, labels[taught])
        learner.fit()
        if not drawn.size:
            order = audit.order([f"{number} {row}" for row in rows])
            drawn = order[~np.isin(order, taught)][:AUDITED]
    guesses = learner.score(learner.pool, frozenset({"probabilities"}))["probabilities"].argmax(1)
    found = audit.estimate(labels[drawn].astype(str), guesses[drawn].astype(str), [])
    return np.delete(guesses == labels, taught).mean(), found["accuracy"], *found["interval"]


if __name__ == "__main__":
    with np.load(sys.argv[1]) as file:
        points = file["train_embeddings"]
        labels = np.unique(file["train_labels"], return_inverse=True)[1]
    pools = (np.random.default_rng(n).permutation(len(points))[:POOL] for n in range(TRIALS))
    truth, estimate, low, high = np.array(
        [trial(points[p], labels[p], n) for n, p in enumerate(pools)]
    ).T
    covered = np.mean((low <= truth) & (truth <= high))
    print(f"Covered in {covered:.1%} of {TRIALS} trials.")
    print(f"Mean truth {truth.mean():.1%}, mean estimate {estimate.mean():.1%}.")
