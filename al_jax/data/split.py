"""Label-preserving train/test splits, and random subsets."""

import numpy as np


def held_out(digests: np.ndarray, labels: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """A mask over `fraction` of each class, rounded up. Identical images fall on one side."""
    _, first, group = np.unique(digests, return_index=True, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(first))
    order = order[np.argsort(labels[first][order], kind="stable")]
    _, starts, sizes = np.unique(labels[first][order], return_index=True, return_counts=True)
    is_test = np.zeros(len(first), bool)
    for start, size in zip(starts, sizes, strict=True):
        kept = max(1, int(size * (1 - fraction) + 1e-9))
        is_test[order[start + kept : start + size]] = True
    return is_test[group]


def subset(rows: np.ndarray, size: int | None, seed: int) -> np.ndarray:
    """At most `size` of `rows`, drawn without a look at their labels, in their own order."""
    return np.sort(np.random.default_rng(seed).permutation(rows)[:size])
