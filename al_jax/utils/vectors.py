"""Unit vectors, and their nearest neighbours by inner product."""

from collections.abc import Callable, Sequence

import numpy as np

# Products held at once.
BLOCK = 2**23
GROUP = 32
ROWS_AT_ONCE = 4096
# A row this many times as long as the median is taken for a fault in the data.
OUTLIER_FACTOR = 30


def unit_rows(points: np.ndarray) -> np.ndarray:
    """Rows of zeros stay as they are."""
    lengths = _lengths(points)
    divisors = np.where(lengths > 0, np.minimum(lengths, np.finfo(points.dtype).max), 1)
    return points / divisors.astype(points.dtype)[:, None]


def centre(points: np.ndarray) -> np.ndarray:
    """The mean row, less any so long that all the others would look alike beside it."""
    lengths = _lengths(points)
    is_usual = lengths <= OUTLIER_FACTOR * (np.median(lengths) or np.inf)
    usual = points if is_usual.all() else points[is_usual]
    return usual.mean(axis=0, dtype=np.float64).astype(points.dtype)


def _lengths(points: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("nd,nd->n", points, points, dtype=np.float64))


def in_blocks(function: Callable[[slice], np.ndarray], rows: int) -> np.ndarray:
    """Joins what `function` gives for a few thousand rows at a time, which bounds its memory."""
    starts = range(0, rows, ROWS_AT_ONCE)
    return np.concatenate([function(slice(first, first + ROWS_AT_ONCE)) for first in starts])


def most_similar(scores: np.ndarray, count: int, excluded: Sequence[int]) -> list[int]:
    rows = np.delete(np.arange(len(scores)), list(excluded))
    if count < len(rows):
        rows = rows[np.argpartition(-scores[rows], count)[:count]]
    return rows[np.argsort(-scores[rows], kind="stable")].tolist()


def nearest(queries: np.ndarray, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest inner products of each query, largest first, and their rows."""
    groups = max(count, -(-len(points) // GROUP))
    size = min(len(queries), max(256, BLOCK // (GROUP * groups)))
    padded, found = np.full((size, GROUP * groups), -np.inf, np.float32), []
    for first in range(0, len(queries), size):
        block = queries[first : first + size]
        np.matmul(block, points.T, out=padded[: len(block), : len(points)])
        # The best lie in the groups with the best maxima, and a maximum costs far less than a sort.
        grouped = padded[: len(block)].reshape(len(block), GROUP, groups)
        best = _largest(grouped.max(axis=1), count)
        kept = np.take_along_axis(grouped, best[:, None], axis=2).reshape(len(block), -1)
        places = _largest(kept, count)
        rows = places // count * groups + np.take_along_axis(best, places % count, axis=1)
        found.append((np.take_along_axis(kept, places, axis=1), rows))
    products, rows = map(np.concatenate, zip(*found, strict=True))
    return products, rows


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    columns = np.argpartition(values, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(values, columns, axis=1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1)
