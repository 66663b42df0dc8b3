"""SimCLR (Chen et al., 2020): two views of an image are closer than views of other images."""

from typing import Any

from al_jax.models.network import Forward, Head
from al_jax.objectives.base import Batch, Objective, Outcome
from al_jax.objectives.contrastive import PROJECTION, contrastive_loss, two_views


class SimCLR(Objective):
    labelled_draws = 0

    @property
    def heads(self) -> tuple[Head, ...]:
        return (PROJECTION,)

    def loss(self, forward: Forward, batch: Batch, state: Any) -> Outcome:
        settings = self.config.contrast
        views = two_views(self, batch.key, batch.unlabelled, settings.views)
        projections = forward(views)["projection"]
        loss = contrastive_loss(projections, None, settings.temperature, self.devices)
        return Outcome(loss, {}, state)
