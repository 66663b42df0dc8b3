"""ActiveMatch's two contrastive parts (Yuan et al., 2021), which wrap any other objective."""

from typing import Any

import jax

from al_jax.models.network import Forward, Head
from al_jax.objectives.base import Batch, Objective, Outcome
from al_jax.objectives.contrastive import PROJECTION, contrastive_loss, two_views
from al_jax.objectives.simclr import SimCLR


class Warmup(SimCLR):
    """Eq. 2: unsupervised contrast, before any label is used."""

    def loss(self, forward: Forward, batch: Batch, state: Any) -> Outcome:
        outcome, weight = super().loss(forward, batch, state), self.config.contrast.warmup_weight
        return outcome._replace(loss=weight * outcome.loss)


class WithSupervisedContrast(Objective):
    """Eq. 6: another objective plus Eq. 3, on a labelled batch of its own."""

    def __init__(self, inner: Objective) -> None:
        super().__init__(inner.config, inner.classes, inner.devices)
        self.inner = inner
        self.metrics = (*inner.metrics, "contrastive_loss")
        self.labelled_draws = inner.labelled_draws + 1
        self.makes_guesses = inner.makes_guesses

    @property
    def unlabelled_size(self) -> int:
        return self.inner.unlabelled_size

    @property
    def heads(self) -> tuple[Head, ...]:
        return (*self.inner.heads, PROJECTION)

    def initial_state(self, params: Any) -> Any:
        return self.inner.initial_state(params)

    def loss(self, forward: Forward, batch: Batch, state: Any) -> Outcome:
        settings = self.config.contrast
        inner_key, key = jax.random.split(batch.key)
        outcome = self.inner.loss(forward, batch._replace(key=inner_key), state)
        images, labels = batch.labelled[-1]
        views = two_views(self, key, images, settings.views)
        # Heavily distorted views would spoil the running statistics that evaluation uses.
        projections = forward(views, track=False)["projection"]
        loss = contrastive_loss(
            projections, labels, settings.temperature, self.devices, settings.loss
        )
        return outcome._replace(
            loss=outcome.loss + settings.weight * loss,
            metrics={**outcome.metrics, "contrastive_loss": loss},
        )
