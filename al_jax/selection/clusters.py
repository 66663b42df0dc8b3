"""k-means, and the strategy that takes the most typical image of each cluster."""

import numpy as np
from scipy import sparse

from al_jax.selection.base import Query, strategy
from al_jax.selection.sampler import sample_diverse
from al_jax.utils.vectors import unit_rows

MOST = 500
ITERATIONS = 30
# Centres are fitted on, and typicality is measured among, at most this many images.
FITTED, MEMBERS = 20_000, 2048
TINY, NEIGHBOURS = 5, 20


@strategy("embeddings")
def typiclust(query: Query) -> np.ndarray:
    """Hacohen et al. (2022): cycles through the clusters, by fewest labels and then by size."""
    points = unit_rows(query.embeddings)
    cluster = k_means(points, min(query.labelled.sum() + query.budget, MOST), query.rng)
    sizes, labels = np.bincount(cluster), np.bincount(cluster, query.labelled)
    free = np.flatnonzero(~query.labelled)
    members = np.split(
        free[np.argsort(cluster[free], kind="stable")], np.cumsum(sizes - labels.astype(int))[:-1]
    )
    # Each free image is one turn of its cluster. Tiny clusters wait until the rest have run out.
    owners = np.repeat(np.arange(len(sizes)), [len(rows) for rows in members])
    turns = np.concatenate([np.arange(len(rows)) for rows in members])
    order = np.lexsort((-sizes[owners], labels[owners], turns, sizes[owners] <= TINY))
    picks = []
    for owner in owners[order[: query.budget]]:
        best = _most_typical(points[members[owner][:MEMBERS]])
        picks.append(members[owner][best])
        members[owner] = np.delete(members[owner], best)
    return np.array(picks)


def k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each point's cluster, by Lloyd's algorithm from k-means++. The rows must be shuffled."""
    fitted = points[:FITTED]
    centres = fitted[sample_diverse([fitted], count, np.zeros(len(fitted), bool), 0.5, rng)]
    cluster, rows = np.full(len(fitted), -1), np.arange(len(fitted))
    for _ in range(ITERATIONS):
        before, cluster = cluster, _closest(fitted, centres)
        if np.mean(before != cluster) < 0.002:
            break
        belongs = sparse.csr_array(
            (np.ones(len(rows), np.float32), (cluster, rows)), (count, len(rows))
        )
        sizes = belongs.sum(axis=1)[:, None]
        centres = np.where(sizes > 0, belongs @ fitted / np.maximum(sizes, 1), centres)
    rest = [
        _closest(points[first : first + FITTED], centres)
        for first in range(FITTED, len(points), FITTED)
    ]
    return np.concatenate([cluster, *rest])


def _closest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (points @ centres.T - (centres * centres).sum(axis=1) / 2).argmax(axis=1)


def _most_typical(points: np.ndarray) -> int:
    """The point with the least mean squared distance to its nearest neighbours."""
    count = min(NEIGHBOURS, len(points) // 2) + 1  # Each is its own nearest.
    return int(np.partition(points @ points.T, -count, axis=1)[:, -count:].sum(axis=1).argmax())
