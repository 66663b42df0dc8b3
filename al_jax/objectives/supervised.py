"""Cross-entropy on the labelled images alone."""

from typing import Any

from al_jax.augment import weak_view
from al_jax.models.network import Forward
from al_jax.objectives.base import Batch, Objective, Outcome, cross_entropy


class Supervised(Objective):
    metrics = ("labelled_loss",)

    @property
    def unlabelled_size(self) -> int:
        return 0

    def loss(self, forward: Forward, batch: Batch, state: Any) -> Outcome:
        images, labels = batch.labelled[0]
        logits = forward(self.augment(weak_view, batch.key, images))["logits"]
        loss = cross_entropy(logits, labels)
        return Outcome(loss, {"labelled_loss": loss})
