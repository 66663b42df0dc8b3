"""Learners turn a pool and some labels into probabilities and embeddings."""

from al_jax import parallel
from al_jax.config import Config
from al_jax.data.images import Images
from al_jax.learners.base import Learner
from al_jax.learners.graph import GraphLearner
from al_jax.learners.network import NetworkLearner


def make_learner(
    config: Config, pool: Images, classes: int, planned_steps: int, devices: parallel.Devices
) -> Learner:
    if config.is_frozen:
        return GraphLearner(config, pool, classes)
    return NetworkLearner(config, pool, classes, planned_steps, devices)
