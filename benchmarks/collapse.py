"""What keeps a network from losing whole classes when its labels are few and uneven?

    python -m benchmarks.collapse [LEARNER...]

Each draw has one label of every digit and 15 more at random, from all the pool's images or from a
pool thinned to 10:1. Accuracy is on the pool's unlabelled images, so the test set stays unseen.
"""

import sys

import numpy as np

from al_jax import data, parallel
from al_jax.cli import process
from al_jax.config import update
from al_jax.engine import config_loader
from al_jax.learners import resolve
from al_jax.learners.network.learner import NetworkLearner
from al_jax.project.workspace import PROJECT_DEFAULTS

CLASSES, FURTHER_LABELS, DRAWS, STEPS = 10, 15, 6, 500
# A class is lost if fewer than this share of its images are found.
LOST_BELOW = 0.2
LEARNERS = {
    "supervised": ("digits", {"method": "supervised"}),
    "mixmatch": ("digits", {}),
    "mixmatch_batches": ("digits", {"balance.batches": True}),
    "mixmatch_project": ("digits", PROJECT_DEFAULTS),
    "mixmatch_full": ("digits", PROJECT_DEFAULTS | {"balance.alignment": 1.0}),
    "fixmatch": ("activematch_digits:fixmatch", {}),
    "fixmatch_project": ("activematch_digits:fixmatch", PROJECT_DEFAULTS),
}


def long_tailed(labels: np.ndarray) -> np.ndarray:
    sizes = 140 * 0.1 ** np.linspace(0, 1, CLASSES)
    kept = [np.flatnonzero(labels == n)[: int(sizes[3 * n % CLASSES])] for n in range(CLASSES)]
    return np.sort(np.concatenate(kept))


def labelled_rows(labels: np.ndarray, seed: int) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(labels))
    first = [order[labels[order] == n][0] for n in range(CLASSES)]
    return np.array([*first, *order[~np.isin(order, first)][-FURTHER_LABELS:]])


def outcome(learner: NetworkLearner, labels: np.ndarray, rows: np.ndarray) -> tuple[float, int]:
    """The accuracy in percent, and how many classes were lost."""
    learner.initialise()
    learner.set_labels(rows, labels[rows])
    list(learner.train(STEPS))
    found = learner.score(learner.pool, frozenset({"probabilities"}))["probabilities"]
    correct, truth = np.delete(found.argmax(axis=1) == labels, rows), np.delete(labels, rows)
    lost = sum(correct[truth == n].mean() < LOST_BELOW for n in range(CLASSES))
    return 100 * correct.mean(), lost


def main(names: list[str]) -> None:
    process.set_up()
    for name in names or LEARNERS:
        bundled, settings = LEARNERS[name]
        lengths = {"steps": STEPS, "finetune_steps": STEPS}
        config = resolve(update(config_loader.load(bundled), settings | lengths))
        dataset = data.load(config.data)
        pools = {"even": np.arange(len(dataset.pool)), "10:1": long_tailed(dataset.pool_labels)}
        for kind, kept in pools.items():
            pool, labels = dataset.pool.take(kept), dataset.pool_labels[kept]
            learner = NetworkLearner(config, pool, CLASSES, STEPS, parallel.Devices(1))
            draws = [outcome(learner, labels, labelled_rows(labels, n)) for n in range(DRAWS)]
            accuracies, lost = np.array(draws).T
            error = accuracies.std(ddof=1) / DRAWS**0.5
            figures = f"{accuracies.mean():.1f} ± {error:.1f}, {lost.sum():.0f} classes lost"
            print(f"{name}, {kind} pool: {figures}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
