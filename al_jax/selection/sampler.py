"""Exact sampling by Eqs. 1–2 of Buchert et al.: p(i) ∝ (distance to the nearest pick)^(1/T).

Picking one point at a time reads the whole pool once per pick. Distances only fall, though, so
stale ones bound the true ones. We propose a batch from the stale distances, accept each proposal
with probability fresh weight / stale weight, and update the pool with one matrix product. This is
rejection sampling, so the law of the picks is unchanged.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

PROPOSALS = 64
# ‖a‖² − 2a·b + ‖b‖² is rounding noise below this share of ‖a‖² + ‖b‖².
NOISE = 1e-6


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
    points = _prepare(tuple(factors))
    # A negative squared distance marks a row that cannot be picked.
    distances = jnp.asarray(np.where(excluded, -1, np.inf).astype(np.float32))
    start = np.array([*centres, *picks], np.int32)
    for first in range(0, len(start), PROPOSALS):
        distances = _update(points, distances, np.resize(start[first:][:PROPOSALS], PROPOSALS))

    while len(picks) < budget:
        if temperature:
            # Past these bounds float32 cannot tell the law from its limit.
            power = np.float32(np.clip(0.5 / temperature, 1e-20, 1e20))
            rows, accepted = _sample_batch(points, distances, power, rng.integers(2**31))
        else:
            rows, accepted = _farthest_batch(points, distances)
        found = np.asarray(rows)[np.asarray(accepted)]
        picks.extend(found)
        if len(picks) < budget:
            distances = _update(points, distances, np.resize(found, PROPOSALS))
    return np.array(picks[:budget], np.int64)


@jax.jit
def _prepare(factors: tuple[jax.Array, ...]) -> Points:
    if len(factors) == 1:
        # An offset would drown the distances in rounding. A median ignores the few long rows.
        sample = factors[0][:: max(1, len(factors[0]) // 64)]
        factors = (factors[0] - jnp.sort(sample, axis=0)[len(sample) // 2],)
    # The law ignores scale, and squares of tiny or huge values would leave float32's range.
    factors = tuple(x / jnp.maximum(jnp.abs(x).max(), 1e-37) for x in factors)
    return Points(factors, functools.reduce(jnp.multiply, [jnp.sum(x * x, 1) for x in factors]))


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


def _among(points: Points, rows: jax.Array) -> jax.Array:
    """Squared distances between `rows`, negative from a row to itself."""
    chosen = points.take(rows)
    return jnp.where(rows[:, None] == rows, -1, _squared_distances(chosen, chosen))


@jax.jit
def _sample_batch(
    points: Points, distances: jax.Array, power: jax.Array, seed: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Proposals and which of them are accepted. The first always is."""
    farthest = distances.max()

    def log_weights(squared: jax.Array) -> jax.Array:
        spread = power * jnp.log(jnp.minimum(squared / farthest, 1))
        weights = jnp.where(squared == farthest, 0, spread)
        return jnp.where(squared < 0, -jnp.inf, weights)

    proposal_key, acceptance_key = jax.random.split(jax.random.key(seed))
    rows = _draw(proposal_key, log_weights(distances))
    between = _among(points, rows)
    bars = log_weights(distances[rows]) + jnp.log(jax.random.uniform(acceptance_key, rows.shape))

    def consider(fresh: jax.Array, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        accepted = (index == 0) | (log_weights(fresh[index]) > bars[index])
        return jnp.where(accepted, jnp.minimum(fresh, between[index]), fresh), accepted

    return rows, lax.scan(consider, distances[rows], jnp.arange(PROPOSALS))[1]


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
    stale, candidates = lax.top_k(distances, min(8 * PROPOSALS, len(distances)))
    between = _among(points, candidates)

    def take(fresh: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        best = fresh.argmax()
        certain = fresh[best] >= jnp.maximum(stale[-1], 0)
        return jnp.minimum(fresh, between[best]), (candidates[best], certain)

    return lax.scan(take, stale, length=PROPOSALS)[1]
