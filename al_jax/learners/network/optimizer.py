"""Optimisers and learning-rate schedules."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from al_jax.config import Optimizer

# The share of the learning rate that is left at a given share of the planned steps.
SCHEDULES: dict[str, Callable[[jax.Array], Any]] = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: (1 + jnp.cos(math.pi * done)) / 2,
    "partial_cosine": lambda done: jnp.cos(7 * math.pi * done / 16),  # FixMatch
    "stairs": lambda done: 0.2 ** jnp.sum(done >= jnp.array([0.3, 0.6, 0.8])),  # RotNet
}
# A schedule may end at nothing, and labels that come after its end must still be learnt.
LEAST_LATER_RATE = 0.1


def build_optimizer(settings: Optimizer, planned_steps: int) -> optax.GradientTransformation:
    """Steps past `planned_steps` keep the last rate, or LEAST_LATER_RATE. Only kernels decay."""
    rate, decay, shape = settings.learning_rate, settings.weight_decay, settings.schedule

    def schedule(step: Any) -> jax.Array:
        share = SCHEDULES[shape](jnp.minimum(step / max(planned_steps, 1), 1))
        return rate * jnp.where(step < planned_steps, share, jnp.maximum(share, LEAST_LATER_RATE))

    def kernels(params: Any) -> Any:
        return jax.tree.map(lambda array: array.ndim > 1, params)

    def backbone(params: Any) -> Any:
        return {part: part == "backbone" for part in params}

    if settings.name == "adam":
        # MixMatch shrinks kernels by `decay` each step, and AdamW by rate × weight_decay.
        optimizer = optax.adamw(schedule, weight_decay=decay / rate, mask=kernels)
    else:
        optimizer = optax.chain(
            optax.add_decayed_weights(decay, mask=kernels),
            optax.sgd(schedule, momentum=0.9, nesterov=True),
        )
    if settings.backbone_rate == 1:
        return optimizer
    return optax.chain(optimizer, optax.masked(optax.scale(settings.backbone_rate), backbone))
