"""How well `typicality` finds a class that the pool lacks: the AUROC, with each left out in turn.

python -m benchmarks.typicality SET.npz...
"""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score

from al_jax.data.images import Images
from al_jax.learners import typicality
from benchmarks.splits import draw


def areas(name: str, seed: int) -> list[float]:
    split, results = draw(name, seed), []
    for unseen in range(len(split.classes)):
        pool = Images.of(split.pool[split.pool_labels != unseen])
        shares = typicality.reference(pool, lambda images: images[:]).typicality(split.test)
        results.append(roc_auc_score(split.test_labels != unseen, shares))
    return results


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        by_class = np.mean([areas(argument, seed) for seed in range(5)], axis=0)
        print(f"{argument}: {by_class.mean():.3f}, and {by_class.min():.3f} for the hardest class")
