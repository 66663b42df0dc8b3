"""Nearest neighbours by inner product, a block of rows at a time."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

BLOCK = 256
GROUP = 32


def unit_rows(points: np.ndarray) -> np.ndarray:
    """Rows of zeros stay as they are."""
    lengths = np.sqrt(np.einsum("nd,nd->n", points, points, dtype=np.float64))
    return points / np.where(lengths > 0, lengths, 1).astype(points.dtype)[:, None]


def most_similar(scores: np.ndarray, count: int, excluded: Sequence[int]) -> list[int]:
    rows = np.delete(np.arange(len(scores)), list(excluded))
    if count < len(rows):
        rows = rows[np.argpartition(-scores[rows], count)[:count]]
    return rows[np.argsort(-scores[rows], kind="stable")].tolist()


def by_blocks(function: Callable[[np.ndarray], Any], points: np.ndarray) -> Any:
    """The outputs of a compiled `function` on every block of rows, joined. It sees one shape."""

    def run(first: int) -> Any:
        block = points[first : first + BLOCK]
        outputs = function(np.pad(block, ((0, BLOCK - len(block)), (0, 0))))
        return jax.tree.map(lambda output: np.asarray(output)[: len(block)], outputs)

    starts = range(0, len(points), BLOCK)
    # The first call compiles. After it, one block's product overlaps another's reduction.
    found = [run(0)]
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        found += pool.map(run, starts[1:])
    return jax.tree.map(lambda *parts: np.concatenate(parts), *found)


def nearest(queries: np.ndarray, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest inner products of each query, largest first, and their rows."""
    # Few distinct shapes mean few compilations.
    step = max(GROUP * count, GROUP << max(0, len(points).bit_length() - 9))
    step += -step % GROUP
    padded = jnp.asarray(np.pad(points, ((0, -len(points) % step), (0, 0))).T)
    return by_blocks(lambda block: _nearest(block, padded, len(points), count), queries)


@functools.partial(jax.jit, static_argnums=3)
def _nearest(block: jax.Array, points: jax.Array, size: int, count: int) -> tuple[jax.Array, ...]:
    products = jnp.matmul(block, points, precision=lax.Precision.HIGHEST)
    products = jnp.where(jnp.arange(points.shape[1]) < size, products, -jnp.inf)
    # The best lie in the groups with the best maxima, and a maximum is far cheaper than a sort.
    grouped = products.reshape(len(block), GROUP, -1)
    _, groups = lax.top_k(grouped.max(axis=1), count)
    kept = jnp.take_along_axis(grouped, groups[:, None, :], axis=2)
    values, places = lax.top_k(kept.reshape(len(block), -1), count)
    return values, places // count * grouped.shape[2] + jnp.take_along_axis(
        groups, places % count, 1
    )
