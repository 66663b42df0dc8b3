"""BYOL (Grill et al., 2020): from one view, predict a slow copy's projection of the other."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from al_jax.models.network import Forward, Head
from al_jax.objectives.base import Batch, Objective, Outcome
from al_jax.objectives.contrastive import two_views, unit


class BYOL(Objective):
    """Its state is the target network's parameters."""

    labelled_draws = 0

    @property
    def heads(self) -> tuple[Head, ...]:
        return (
            Head("projection", 256, hidden=4096, norm=True),
            Head("prediction", 256, hidden=4096, norm=True, after="projection"),
        )

    def initial_state(self, params: Any) -> Any:
        return params

    def loss(self, forward: Forward, batch: Batch, state: Any) -> Outcome:
        steps = self.config.steps
        rate = max(0.01, min(20 / steps, 1)) * (1 + jnp.cos(jnp.pi * batch.step / steps)) / 2
        online = jax.lax.stop_gradient(forward.variables["params"])
        target = optax.incremental_update(online, state, rate)

        views = two_views(self, batch.key, batch.unlabelled, self.config.contrast.views)
        projections = forward(views, track=False, params=target)["projection"]
        partners = jnp.roll(projections, len(batch.unlabelled), axis=0)
        cosines = jnp.sum(unit(forward(views)["prediction"]) * unit(partners), axis=1)
        return Outcome(jnp.mean(2 - 2 * cosines), {}, target)
