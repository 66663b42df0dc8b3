"""Strategies that spread their picks over an embedding space, by Eq. 2 of Buchert et al."""

import numpy as np

from al_jax.selection.base import Query, strategy
from al_jax.selection.sampler import sample_diverse


@strategy("embeddings")
def kmeans_plus_plus(query: Query) -> np.ndarray:
    """Eq. 2 on the embeddings. Labelled images are passed over, but repel nothing."""
    return _sample(query, [query.embeddings], longest_first=bool(query.labelled.any()))


@strategy("embeddings")
def coreset(query: Query) -> np.ndarray:
    """k-Center-Greedy (Sener and Savarese, 2018): the farthest from all labelled and picked."""
    centres = np.flatnonzero(query.labelled)
    return sample_diverse([query.embeddings], query.budget, query.labelled, 0, query.rng, centres)


@strategy("embeddings", "probabilities")
def badge(query: Query) -> np.ndarray:
    """Eq. 2 on last-layer gradients (Ash et al., 2020), which are never written out."""
    residuals = -query.probabilities
    residuals[np.arange(len(residuals)), query.probabilities.argmax(axis=1)] += 1
    return _sample(query, [residuals, query.embeddings], longest_first=True)


@strategy("embeddings", "variances")
def consistency_embedding(query: Query) -> np.ndarray:
    """Eq. 2 on the embeddings of Eq. 4, which are scaled by their summed variance."""
    return _sample(query, [query.variances[:, None] * query.embeddings], longest_first=True)


def _sample(query: Query, factors: list[np.ndarray], longest_first: bool) -> np.ndarray:
    if not longest_first:
        return sample_diverse(factors, query.budget, query.labelled, query.temperature, query.rng)
    lengths = [np.einsum("nd,nd->n", x, x, dtype=np.float64) for x in factors]
    first = query.highest(np.prod(lengths, axis=0))[:1]
    rest = sample_diverse(
        factors, query.budget - 1, query.labelled, query.temperature, query.rng, first
    )
    return np.concatenate([first, rest])
