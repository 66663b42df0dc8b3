"""FixMatch (Sohn et al., 2020): confident weak views teach strong views."""

from typing import Any

import jax
import jax.numpy as jnp

from al_jax.augment import strong_view, weak_view
from al_jax.models.network import Forward
from al_jax.objectives.base import Batch, Objective, Outcome, cross_entropy


class FixMatch(Objective):
    metrics = ("labelled_loss", "unlabelled_loss", "pseudo_label_rate")
    makes_guesses = True

    def loss(self, forward: Forward, batch: Batch, state: Any) -> Outcome:
        labelled_logits, strong_logits, guesses = self._predict(forward, batch)
        targets = batch.aligned(guesses)
        trusted, state = self.trust(targets, state)
        labelled_loss = cross_entropy(labelled_logits, batch.labelled[0].labels)
        unlabelled_loss = cross_entropy(strong_logits, targets.argmax(axis=1), trusted)
        loss = labelled_loss + self.config.fixmatch.unlabelled_weight * unlabelled_loss
        metrics = {
            "labelled_loss": labelled_loss,
            "unlabelled_loss": unlabelled_loss,
            "pseudo_label_rate": trusted.mean(),
        }
        loss += self.penalty(strong_logits, trusted, state)
        return Outcome(loss, metrics, state, guesses, trusted)

    def trust(self, guesses: jax.Array, state: Any) -> tuple[jax.Array, Any]:
        """Which guesses become pseudo-labels, and the next state."""
        return guesses.max(axis=1) >= self.config.fixmatch.threshold, state

    def penalty(self, strong_logits: jax.Array, trusted: jax.Array, state: Any) -> Any:
        """A further loss term, for variants."""
        return 0.0

    def _predict(self, forward: Forward, batch: Batch) -> tuple[jax.Array, jax.Array, jax.Array]:
        labelled_key, weak_key, strong_key = jax.random.split(batch.key, 3)
        labelled = self.augment(weak_view, labelled_key, batch.labelled[0].images)
        strong = self.augment(strong_view, strong_key, batch.unlabelled)
        weak = self.augment(weak_view, weak_key, batch.unlabelled)
        ends = [len(labelled), len(labelled) + len(strong)]
        if self.config.fixmatch.joint_batch:
            logits = forward(jnp.concatenate([labelled, strong, weak]))["logits"]
            guesses = jax.nn.softmax(jax.lax.stop_gradient(logits[ends[1] :]))
        else:
            # The weak views need no backward pass, and are the closest to test images.
            guesses = forward.guess(weak, track=True)
            logits = forward(jnp.concatenate([labelled, strong]), track=False)["logits"]
        return logits[: ends[0]], logits[ends[0] : ends[1]], guesses
