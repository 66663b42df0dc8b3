"""Strategies that rank each image by a score of its own."""

import numpy as np
from scipy import special

from al_jax.selection.base import Query, strategy


@strategy()
def random(query: Query) -> np.ndarray:
    return query.highest(query.rng.random(len(query.labelled)))


@strategy("probabilities")
def entropy(query: Query) -> np.ndarray:
    return query.highest(special.entr(query.probabilities).sum(axis=1))


@strategy("probabilities")
def margin(query: Query) -> np.ndarray:
    """The smallest gap between the two most probable classes."""
    second, first = query.top_two()
    return query.highest(second - first)


@strategy("probabilities")
def logit_margin(query: Query) -> np.ndarray:
    """The smallest gap between the two largest logits, as in ActiveMatch's released code."""
    second, first = query.top_two()
    return query.highest(second / first)


@strategy("variances")
def consistency(query: Query) -> np.ndarray:
    """The predictions that vary most under augmentation (Gao et al., 2020)."""
    return query.highest(query.variances)
