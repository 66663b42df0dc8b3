"""Learners turn a pool and some labels into class probabilities and embeddings."""

from al_jax.config import Config, with_derived_settings
from al_jax.errors import unknown
from al_jax.learners.base import Learner
from al_jax.learners.graph.learner import GraphLearner
from al_jax.learners.linear import LinearProbe
from al_jax.learners.network.learner import NetworkLearner
from al_jax.objectives import METHODS

# By `method`. Each objective in METHODS, and any that is a user's own, trains a network.
LEARNERS: dict[str, type[Learner]] = {
    "graph": GraphLearner,
    "linear": LinearProbe,
    **dict.fromkeys(METHODS, NetworkLearner),
}


def learner_type(config: Config) -> type[Learner]:
    if ":" in config.method:
        return NetworkLearner
    if config.method not in LEARNERS:
        raise unknown("method", config.method, LEARNERS)
    return LEARNERS[config.method]


def resolve(config: Config) -> Config:
    """A copy in which every setting that was left at None is derived."""
    return with_derived_settings(config, learner_type(config).default_settings(config))
