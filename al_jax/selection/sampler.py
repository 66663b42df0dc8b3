"""Exact sampling by Eqs. 1–2 of Buchert et al.: p(i) ∝ (distance to the nearest pick)^(1/T).

Picking one point at a time reads the whole pool once per pick. Distances only fall, though, so
stale ones bound the true ones. We propose a batch from the stale distances, and accept each one
with probability fresh weight / stale weight. This is rejection sampling, so the law of the picks is
unchanged. The whole pool is brought up to date only when too many proposals fail.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

PROPOSALS = 128
# The most picks that the pool's distances may lag behind, and how many one update takes in.
MOST_PENDING, UPDATE = 1024, 64
# ‖a‖² − 2a·b + ‖b‖² is rounding noise below this share of ‖a‖² + ‖b‖².
NOISE = 1e-6
# The squares of rows that differ in size by this factor still fit in float32 together.
WIDEST_RANGE = 1e12


class Points(NamedTuple):
    """Point i is the outer product of row i of each factor, so inner products multiply."""

    factors: tuple[jax.Array, ...]
    squared_norms: jax.Array

    def take(self, rows: jax.Array) -> "Points":
        return jax.tree.map(lambda array: array[rows], self)


def sample_diverse(
    factors: Sequence[np.ndarray],
    budget: int,
    excluded: np.ndarray,
    temperature: float,
    rng: np.random.Generator,
    centres: Sequence[int] | np.ndarray = (),
) -> np.ndarray:
    """`budget` distinct rows outside `excluded` and `centres`, in the order picked.

    Distances start from `centres`; with none, the first pick is uniform. Temperature 0 takes the
    farthest point. Once every distance is zero, the rest are uniform.
    """
    picks = [] if len(centres) else [rng.choice(np.flatnonzero(~excluded))]
    points = _prepare(factors)
    # A negative squared distance marks a row that cannot be picked.
    distances = jnp.asarray(np.where(excluded, -1, np.inf).astype(np.float32))
    pending, is_lagging, rejected = [*centres, *picks], True, 0
    # Past these bounds float32 cannot tell the law from its limit.
    power = np.float32(np.clip(0.5 / (temperature or 1), 1e-20, 1e20))
    while len(picks) < budget:
        if is_lagging:
            width = 1 if len(pending) == 1 else UPDATE
            for first in range(0, len(pending), width):
                distances = _update(points, distances, _padded(pending[first:], width))
            pending, rejected = [], 0
        if temperature:
            known = _padded(pending or [-1], min(MOST_PENDING, len(excluded)))
            rows, accepted = _sample_batch(points, distances, known, power, rng.integers(2**31))
        else:
            rows, accepted = _farthest_batch(points, distances)
        found = np.asarray(rows)[np.asarray(accepted)].tolist()
        picks, pending, rejected = picks + found, pending + found, rejected + len(rows) - len(found)
        # A rejected proposal costs about as much as updating twenty rows would have.
        is_lagging = not temperature or len(pending) > MOST_PENDING or 20 * rejected > len(excluded)
        is_lagging = bool(pending) and (is_lagging or len(found) < PROPOSALS // 16)
    return np.array(picks[:budget], np.int64)


def _padded(rows: Sequence[int], length: int) -> np.ndarray:
    """The first rows, repeated to a fixed length."""
    return np.resize(np.array(rows[:length], np.int32), length)


def _prepare(factors: Sequence[np.ndarray]) -> Points:
    """Copies a factor only if float32 could not take it as it is."""
    if len(factors) == 1:
        # An offset would drown the distances in rounding. A median ignores the few long rows.
        sample = factors[0][:: max(1, len(factors[0]) // 64)].astype(np.float64)
        middle = np.median(sample, axis=0)
        if middle @ middle > 4 * np.median(np.sum((sample - middle) ** 2, axis=1)):
            factors = [factors[0] - middle.astype(np.float32)]
    kept, squared_norms = [], np.float32(1)
    for factor in factors:
        squares = np.einsum("nd,nd->n", factor, factor)
        # The law ignores scale, and squares of tiny or huge values would leave float32's range.
        if not 1e-8 < squares.max() < 1e8:
            factor = _scaled(factor)
            squares = np.einsum("nd,nd->n", factor, factor)
        kept.append(jax.device_put(factor))
        squared_norms = squared_norms * squares
    return Points(tuple(kept), jnp.asarray(squared_norms))


def _scaled(factor: np.ndarray) -> np.ndarray:
    """With values of at most 1. A wild row is shortened first, or the others would all be zero."""
    sizes = np.abs(factor).max(axis=1).astype(np.float64)
    largest = min(sizes.max(), WIDEST_RANGE * np.median(sizes) or np.inf)
    return factor / np.maximum(sizes, max(largest, 1e-37)).astype(np.float32)[:, None]


def _squared_distances(a: Points, b: Points) -> jax.Array:
    inner = math.prod(
        jnp.matmul(x, y.T, precision=lax.Precision.HIGHEST)
        for x, y in zip(a.factors, b.factors, strict=True)
    )
    total = a.squared_norms[:, None] + b.squared_norms
    squared = total - 2 * inner
    return jnp.where(squared > NOISE * total, squared, 0)


@functools.partial(jax.jit, donate_argnums=1)
def _update(points: Points, distances: jax.Array, centres: jax.Array) -> jax.Array:
    nearest = _squared_distances(points, points.take(centres)).min(axis=1)
    return jnp.minimum(distances, nearest).at[centres].set(-1)


def _between(points: Points, rows: jax.Array, others: jax.Array) -> jax.Array:
    """Squared distances, negative from a row to itself."""
    squared = _squared_distances(points.take(rows), points.take(others))
    return jnp.where(rows[:, None] == others, -1, squared)


@jax.jit
def _sample_batch(
    points: Points, distances: jax.Array, pending: jax.Array, power: jax.Array, seed: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Proposals, and which of them are accepted. `distances` may lack the `pending` picks."""
    farthest = distances.max()

    def log_weights(squared: jax.Array) -> jax.Array:
        spread = power * jnp.log(jnp.minimum(squared / farthest, 1))
        weights = jnp.where(squared == farthest, 0, spread)
        return jnp.where(squared < 0, -jnp.inf, weights)

    proposal_key, acceptance_key = jax.random.split(jax.random.key(seed))
    rows = _draw(proposal_key, log_weights(distances))
    stale, between = distances[rows], _between(points, rows, rows)
    # A pending of -1 is none.
    to_pending = jnp.where(pending < 0, jnp.inf, _between(points, rows, pending)).min(axis=1)
    bars = log_weights(stale) + jnp.log(jax.random.uniform(acceptance_key, rows.shape))

    def consider(fresh: jax.Array, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        is_unchanged = fresh[index] == stale[index]
        accepted = is_unchanged | (log_weights(fresh[index]) > bars[index])
        return jnp.where(accepted, jnp.minimum(fresh, between[index]), fresh), accepted

    return rows, lax.scan(consider, jnp.minimum(stale, to_pending), jnp.arange(PROPOSALS))[1]


def _draw(key: jax.Array, log_weights: jax.Array) -> jax.Array:
    """Independent draws, of a block and then a row in it: no long sum loses small weights."""
    width = math.isqrt(len(log_weights)) + 1
    padded = jnp.pad(log_weights, (0, -len(log_weights) % width), constant_values=-jnp.inf)
    blocks = padded.reshape(-1, width)
    block_key, row_key = jax.random.split(key)
    chosen = jax.random.categorical(block_key, jax.nn.logsumexp(blocks, axis=1), shape=(PROPOSALS,))
    return chosen * width + jax.random.categorical(row_key, blocks[chosen])


@jax.jit
def _farthest_batch(points: Points, distances: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Greedy picks among the farthest rows, for as long as no other row can be farther."""
    stale, candidates = lax.top_k(distances, min(8 * UPDATE, len(distances)))
    between = _between(points, candidates, candidates)

    def take(fresh: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        best = fresh.argmax()
        certain = fresh[best] >= jnp.maximum(stale[-1], 0)
        return jnp.minimum(fresh, between[best]), (candidates[best], certain)

    return lax.scan(take, stale, length=UPDATE)[1]
