"""RotNet (Gidaris et al., 2018): tell which of four quarter turns an image was given."""

from typing import Any

import jax.numpy as jnp

from al_jax.augment import weak_view
from al_jax.models.network import Forward, Head
from al_jax.objectives.base import Batch, Objective, Outcome, cross_entropy


class RotNet(Objective):
    metrics = ("rotation_accuracy",)
    labelled_draws = 0

    @property
    def heads(self) -> tuple[Head, ...]:
        return (Head("rotation", 4),)

    def loss(self, forward: Forward, batch: Batch, state: Any) -> Outcome:
        images = self.augment(weak_view, batch.key, batch.unlabelled)
        turned = jnp.concatenate([jnp.rot90(images, turns, axes=(1, 2)) for turns in range(4)])
        turns = jnp.repeat(jnp.arange(4), len(images))
        logits = forward(turned)["rotation"]
        accuracy = jnp.mean(logits.argmax(axis=1) == turns)
        return Outcome(cross_entropy(logits, turns), {"rotation_accuracy": accuracy})
