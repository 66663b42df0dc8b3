"""Strategies that greedily cover the pool: each pick adds most to Σₙ wₙ · maxₓ k(x, n).

All of them work on unit-length embeddings, and count the labelled images among the x.
"""

from collections.abc import Callable

import numpy as np

from al_jax.selection import clusters
from al_jax.selection.base import Query, strategy
from al_jax.utils.vectors import nearest, unit_rows

# The kernel is held for at most about this many images, which a larger pool draws afresh for each
# run of picks. That bounds it to 270 MB.
SAMPLE = 8192
PICKS_PER_SAMPLE = 1024
LAZY_BATCH = 32
# Crowding is measured against this many images.
CROWD = 2048
# From cosines to k. It may overwrite its argument.
Kernel = Callable[[np.ndarray], np.ndarray]


@strategy("embeddings")
def maxherding(query: Query) -> np.ndarray:
    """Bae et al. (2024): a Gaussian kernel of width 1."""
    return cover(query, unit_rows(query.embeddings), gaussian(1))


@strategy("embeddings", optional=["probabilities"])
def uherding(query: Query) -> np.ndarray:
    """Bae et al. (2025): images count by their uncertainty, and more labels narrow the kernel."""
    points, squared_width = unit_rows(query.embeddings), 1.0
    labelled = points[query.labelled]
    if len(labelled) > 1:
        distances = 2 - 2 * nearest(labelled, labelled, min(len(labelled), 8))[0]
        squared_width = np.min(distances[distances > 1e-5], initial=4)
    return cover(query, points, gaussian(squared_width), uncertainty(query))


@strategy("embeddings")
def probcover(query: Query) -> np.ndarray:
    """Yehuda et al. (2022): the ball that holds most uncovered images.

    Its radius is the largest at which 95% of balls stay inside one k-means cluster.
    """
    points = unit_rows(query.embeddings)
    sample = points[: SAMPLE // 2]
    count = min(max(query.labelled.sum() + query.budget, 2), clusters.MOST, len(sample))
    cluster = clusters.k_means(sample, count, query.rng)
    foreign = np.where(cluster[:, None] == cluster, -1, sample @ sample.T).max(axis=1)
    edge = min(np.quantile(foreign, 0.95), 1 - 1e-5)
    return cover(query, points, lambda cosines: np.greater(cosines, edge, out=cosines))


@strategy("embeddings", optional=["probabilities"])
def even_herding(query: Query) -> np.ndarray:
    """Our own: herding in which crowded regions count for less, and uncertain images for more.

    Plain herding spends its picks in proportion to class size, and finds small classes late.
    """
    points, close = unit_rows(query.embeddings), gaussian(0.35)
    blocks = np.array_split(points, -(-len(points) // CROWD))
    crowding = np.concatenate([close(block @ points[:CROWD].T).sum(axis=1) for block in blocks])
    weights = 1 / crowding
    if query.probabilities.size:
        # Once classes are known, errors in large ones matter again.
        weights = (0.3 + uncertainty(query)) * np.sqrt(weights)
    return cover(query, points, gaussian(0.5), weights)


def gaussian(squared_width: float) -> Kernel:
    def kernel(cosines: np.ndarray) -> np.ndarray:
        cosines -= 1
        cosines *= 2 / squared_width
        # Far below this, products would be denormal numbers, on which a CPU crawls.
        return np.exp(np.clip(cosines, -40, 0, out=cosines), out=cosines)

    return kernel


def uncertainty(query: Query) -> np.ndarray:
    """One less the margin between the two likeliest classes; 1 if there is no classifier yet."""
    if not query.probabilities.size:
        return np.ones(len(query.labelled), np.float32)
    second, first = query.top_two()
    return np.where(query.labelled, 0, 1 - (first - second))


def cover(
    query: Query, points: np.ndarray, kernel: Kernel, weights: np.ndarray | None = None
) -> np.ndarray:
    weights = np.ones(len(points), np.float32) if weights is None else weights
    taken, covered = query.labelled.copy(), np.zeros(len(points), np.float32)
    picks, newest = np.empty(0, np.int64), np.flatnonzero(taken)
    while len(picks) < query.budget:
        if len(newest):
            covered = np.maximum(covered, kernel(nearest(points, points[newest], 1)[0][:, 0]))
        free = np.flatnonzero(~taken)
        chances = _inclusion(weights[free] * (1 - covered[free]))
        drawn = query.rng.random(len(free)) < chances
        rows = free[drawn]
        # Dividing by the chance keeps each gain an unbiased estimate of the whole pool's.
        counts = (weights[rows] / chances[drawn]).astype(np.float32)
        budget = min(query.budget - len(picks), PICKS_PER_SAMPLE, len(rows))
        sample = points[rows]
        newest = rows[_greedy(kernel(sample @ sample.T), covered[rows], counts, budget)]
        taken[newest], picks = True, np.concatenate([picks, newest])
    return picks


def _inclusion(room: np.ndarray) -> np.ndarray:
    """Chances that add up to about SAMPLE, and favour the images with most left to gain."""
    if len(room) <= SAMPLE:
        return np.ones(len(room))
    chances = np.maximum(room, 0).astype(np.float64) + 0.1 * room.mean() + 1e-12
    for _ in range(8):
        chances = np.minimum(chances * SAMPLE / chances.sum(), 1)
    return chances


def _greedy(kernel: np.ndarray, covered: np.ndarray, weights: np.ndarray, budget: int) -> list[int]:
    """Gains only fall, so a fresh gain that tops all the stale ones is the greatest."""
    gains, picks = np.full(len(kernel), np.inf, np.float32), list[int]()
    for _ in range(budget):
        best, best_gain = -1, -np.inf
        order = np.argsort(-gains, kind="stable")[: len(gains) - len(picks)]
        for first in range(0, len(order), LAZY_BATCH):
            rows = order[first : first + LAZY_BATCH]
            if gains[rows[0]] <= best_gain:
                break
            surplus = kernel[rows]
            surplus -= covered
            gains[rows] = fresh = np.maximum(surplus, 0, out=surplus) @ weights
            if fresh.max() > best_gain:
                best, best_gain = rows[fresh.argmax()], fresh.max()
        picks.append(best)
        covered, gains[best] = np.maximum(covered, kernel[best]), -np.inf
    return picks
