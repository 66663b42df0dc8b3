"""Why MixMatch trails supervised training on 20 digits: its weight, or the labels' balance?

    python -m benchmarks.collapse

Accuracy is on the pool's unlabelled images, so the test set stays unseen.
"""

import numpy as np

from al_jax import config_loader, data, parallel
from al_jax.commands import process
from al_jax.config import update
from al_jax.learners.network import NetworkLearner
from al_jax.objectives import resolve

LABELS, SEEDS = 20, 8
LEARNERS = {
    "supervised": {"method": "supervised"},
    **{f"mixmatch, weight {w}": {"mixmatch.unlabelled_weight": float(w)} for w in (0, 10, 75)},
}


def labelled_rows(labels: np.ndarray, seed: int, balanced: bool) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(labels))
    if not balanced:
        return order[:LABELS]
    return np.concatenate([order[labels[order] == n][: LABELS // 10] for n in range(10)])


def accuracy(learner: NetworkLearner, labels: np.ndarray, rows: np.ndarray) -> float:
    learner.initialise()
    learner.set_labels(rows, labels[rows])
    for _ in learner.train(learner.config.steps):
        pass
    found = learner.score(learner.pool, frozenset({"probabilities"}))["probabilities"]
    return np.delete(found.argmax(axis=1) == labels, rows).mean()


def main() -> None:
    process.set_up()
    for name, settings in LEARNERS.items():
        config = resolve(update(config_loader.load("digits"), settings))
        dataset = data.load(config.data)
        learner = NetworkLearner(config, dataset.pool, 10, config.steps, parallel.Devices(1))
        for balanced in (False, True):
            draws = [labelled_rows(dataset.pool_labels, seed, balanced) for seed in range(SEEDS)]
            found = [100 * accuracy(learner, dataset.pool_labels, rows) for rows in draws]
            error = np.std(found, ddof=1) / SEEDS**0.5
            kind = "balanced" if balanced else "random"
            print(f"{name}, {kind} labels: {np.mean(found):.1f} ± {error:.1f}", flush=True)


if __name__ == "__main__":
    main()
