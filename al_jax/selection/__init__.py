"""Strategies, which choose the images to label, and `select`, through which all are called."""

import numbers
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from al_jax import parallel
from al_jax.errors import UserError, unknown
from al_jax.selection import clusters, coverage, diversity, ranking
from al_jax.selection.base import Query, Strategy, strategy
from al_jax.utils import lookup

__all__ = ["STRATEGIES", "Query", "Strategy", "find_strategy", "select", "strategy"]

STRATEGIES = {
    "random": ranking.random,
    "entropy": ranking.entropy,
    "margin": ranking.margin,
    "logit_margin": ranking.logit_margin,
    "consistency": ranking.consistency,
    "kmeans++": diversity.kmeans_plus_plus,
    "coreset": diversity.coreset,
    "badge": diversity.badge,
    "consistency_embedding": diversity.consistency_embedding,
    "typiclust": clusters.typiclust,
    "probcover": coverage.probcover,
    "maxherding": coverage.maxherding,
    "uherding": coverage.uherding,
    "even_herding": coverage.even_herding,
}


def find_strategy(name: str | Strategy) -> Strategy:
    chosen = lookup.entry_or_import("strategy", name, STRATEGIES) if isinstance(name, str) else name
    if not isinstance(chosen, Strategy):
        raise UserError(f"Mark {name} with @al_jax.selection.strategy(...), naming what it needs.")
    return chosen


def select(
    embeddings: ArrayLike | None,
    budget: int,
    strategy: str | Strategy = "kmeans++",
    labelled: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    variances: ArrayLike | None = None,
    temperature: float = 0.5,
    seed: int = 0,
    *,
    labels: ArrayLike | None = None,
    options: Mapping[str, Any] | None = None,
) -> np.ndarray:
    """Chooses `budget` distinct, unlabelled rows, and returns their indices in the order picked.

    Args:
      embeddings: [N, D]. May be None if the strategy reads only the other arrays.
      budget: How many rows to pick.
      strategy: A name in `STRATEGIES`, `module:name`, or a function marked with `@strategy`.
      labelled: The indices of the rows that have a label, or a mask [N] of booleans or 0s and 1s.
      probabilities: [N, C] class probabilities, for the strategies that need them.
      variances: [N, C] prediction variances under augmentation, or their sums [N].
      temperature: T in Eq. 2 of Buchert et al.; 0.5 is k-means++ and 0 is farthest-first.
      seed: The same seed gives the same picks.
      labels: [N] class numbers, with -1 for a row that has none. The others count as `labelled`.
      options: Values for the strategy's own arguments.

    Raises:
      ValueError: An argument is missing, misshapen or out of range.
    """
    chosen, options = find_strategy(strategy), options or {}
    title = strategy if isinstance(strategy, str) else getattr(chosen.pick, "__name__", "given")
    declared = lookup.declared_options(chosen.pick)
    if stray := options.keys() - declared.keys():
        raise unknown("option", min(stray), declared)
    given = {"embeddings": embeddings, "probabilities": probabilities, "variances": variances}
    arrays = {name: np.asarray(value) for name, value in given.items() if value is not None}
    if missing := chosen.needs - arrays.keys():
        raise UserError(f"The strategy {title!r} needs {' and '.join(sorted(missing))}.")
    classes = _class_numbers(labels, _pool_size(arrays))
    mask = _labelled_mask(labelled, len(classes)) | (classes >= 0)
    free = len(mask) - mask.sum()
    if not isinstance(budget, numbers.Integral) or not 0 <= int(budget) <= free:
        raise UserError(f"The budget must be from 0 to the {free} unlabelled rows, not {budget}.")
    if not temperature >= 0:
        raise UserError(f"The temperature must be 0 or more, not {temperature}.")
    if budget == 0:
        return np.empty(0, np.int64)

    # Row order often follows the classes, and would otherwise decide ties.
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(mask))
    evidence: dict[str, Any] = {name: np.empty(0, np.float32) for name in given}
    evidence |= {
        name: _shuffled(name, arrays[name], order) for name in chosen.reads & arrays.keys()
    }
    query = Query(int(budget), mask[order], temperature, rng, labels=classes[order], **evidence)
    picks = np.asarray(chosen.pick(query, **options))
    if not (
        picks.shape == (budget,)
        and picks.dtype.kind in "iu"
        and 0 <= picks.min() <= picks.max() < len(mask)
        and len(np.unique(picks[~mask[order[picks]]])) == budget
    ):
        raise UserError(f"The strategy {title!r} must give {budget} distinct, unlabelled rows.")
    return order[picks]


def _pool_size(arrays: dict[str, np.ndarray]) -> int:
    sizes = {array.shape[:1] for array in arrays.values()}
    if len(sizes) != 1 or () in sizes:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items()) or "no array"
        raise UserError(f"Every array must have one row per image, but got {shapes}.")
    return sizes.pop()[0]


def _class_numbers(labels: ArrayLike | None, size: int) -> np.ndarray:
    classes = np.full(size, -1) if labels is None else np.asarray(labels)
    if classes.shape != (size,) or classes.dtype.kind not in "iu" or classes.min(initial=0) < -1:
        raise UserError(f"`labels` must be {size} class numbers, with -1 for an unlabelled row.")
    return classes


def _labelled_mask(labelled: ArrayLike | None, size: int) -> np.ndarray:
    rows = np.asarray(() if labelled is None else labelled)
    # Three or more indices cannot all be 0 or 1 without repeating.
    if rows.dtype == bool or (rows.size > 2 and np.isin(rows, (0, 1)).all()):
        if rows.shape != (size,):
            raise UserError(f"As a mask, `labelled` must have shape ({size},), not {rows.shape}.")
        return rows.astype(bool)
    mask = np.zeros(size, bool)
    if rows.size:
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= size:
            raise UserError(f"`labelled` must be a mask, or row indices from 0 to {size - 1}.")
        mask[rows] = True
    return mask


def _shuffled(name: str, array: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A checked float32 copy, in one pass. It is aligned so that JAX on a CPU makes no other."""
    if name == "variances" and array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] < (2 if name == "probabilities" else 1):
        raise UserError(f"`{name}` must have a row of values per image, not shape {array.shape}.")
    memory = np.empty(array.size + 16, np.float32)
    copy = memory[-memory.ctypes.data % 64 // 4 :][: array.size].reshape(array.shape)
    step = max(1, 2**17 // array.shape[1])

    def fill(first: int) -> tuple[float, float]:
        block = copy[first : first + step]
        block[:] = array[order[first : first + step]]
        return block.min(), block.max()

    with ThreadPoolExecutor(parallel.cores()) as pool:
        extremes = np.array(list(pool.map(fill, range(0, len(array), step))))
    if not np.isfinite(extremes).all():
        raise UserError(f"`{name}` holds NaN or infinite values.")
    if name != "embeddings" and extremes.min() < 0:
        raise UserError(f"`{name}` holds negative values.")
    if name == "probabilities" and not np.allclose(copy.sum(axis=1), 1, atol=0.02):
        raise UserError("Each row of `probabilities` must sum to 1. Apply a softmax to logits.")
    return copy.sum(axis=1) if name == "variances" else copy
