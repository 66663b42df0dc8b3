"""Keeps a class with few labels from being absorbed by those with many.

Class-balanced batches show every class equally often. Distribution alignment (Berthelot et al.,
2020) reweights pseudo-labels in favour of the classes that the network has been neglecting.
"""

import jax
import jax.numpy as jnp
from jax import lax

from al_jax.learners.network.shuffle import shuffled
from al_jax.learners.network.state import LabelledSet

# The predicted share of each class is averaged over about this many steps.
ALIGNMENT_STEPS = 32
TINY = 1e-6


def balanced_rows(labelled: LabelledSet, seed: jax.Array, step: jax.Array, size: int) -> jax.Array:
    """The rows of a labelled batch in which the classes take turns, as do the rows of each."""
    counts = labelled.class_counts
    positions = step.astype(jnp.uint32) * size + jnp.arange(size, dtype=jnp.uint32)
    class_count = jnp.count_nonzero(counts).astype(jnp.uint32)
    classes = jnp.flatnonzero(counts, size=len(counts))[shuffled(seed, positions, class_count)]
    class_seeds = seed + 1 + classes.astype(jnp.uint32)
    members = shuffled(class_seeds, positions // class_count, counts[classes])
    first_of_class = jnp.cumsum(counts) - counts
    rows = labelled.rows_by_class[first_of_class[classes].astype(jnp.int32) + members]
    return lax.optimization_barrier(rows)


def class_weights(labelled: LabelledSet, predicted_shares: jax.Array, strength: float) -> jax.Array:
    """What to multiply each class's probability by, to even out the `predicted_shares`.

    At a `strength` of 1 the aim is equal shares, which misleads if some classes really are rare.
    """
    weights = jnp.maximum(predicted_shares, TINY) ** -strength
    # Nothing could tell a class with no label what it is.
    return jnp.where(labelled.class_counts > 0, weights, TINY)


def updated_shares(predicted_shares: jax.Array, batch_shares: jax.Array) -> jax.Array:
    return predicted_shares + (batch_shares - predicted_shares) / ALIGNMENT_STEPS
