"""FreeMatch (Wang et al., 2023): FixMatch with self-adaptive thresholds and a fairness term."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from al_jax.objectives.fixmatch import FixMatch


class Averages(NamedTuple):
    """Running means over the weak views."""

    confidence: jax.Array  # []
    probabilities: jax.Array  # [C]
    histogram: jax.Array  # [C], of the most probable class.


class FreeMatch(FixMatch):
    def initial_state(self, params: Any) -> Averages:
        uniform = jnp.full(self.classes, 1 / self.classes, jnp.float32)
        return Averages(uniform[0], uniform, uniform)

    def trust(self, guesses: jax.Array, state: Averages) -> tuple[jax.Array, Averages]:
        confidence, winners = guesses.max(axis=1), guesses.argmax(axis=1)
        histogram = jax.nn.one_hot(winners, self.classes).mean(axis=0)
        seen = self.devices.mean(Averages(confidence.mean(), guesses.mean(axis=0), histogram))
        averages: Any = optax.incremental_update(seen, state, 1 - self.config.ema_decay)
        thresholds = averages.confidence * averages.probabilities / averages.probabilities.max()
        return confidence >= thresholds[winners], averages

    def penalty(self, strong_logits: jax.Array, trusted: jax.Array, state: Averages) -> jax.Array:
        winners = jax.nn.one_hot(strong_logits.argmax(axis=1), self.classes)
        probabilities, histogram = self.devices.mean(
            [(trusted[:, None] * x).mean(axis=0) for x in (jax.nn.softmax(strong_logits), winners)]
        )
        expected = _per_prediction(state.probabilities, state.histogram)
        observed = _per_prediction(probabilities, histogram)
        fairness = jnp.sum(expected * jnp.log(observed + 1e-12)) * (histogram.sum() > 0)
        return self.config.fixmatch.fairness_weight * fairness


def _per_prediction(probabilities: jax.Array, histogram: jax.Array) -> jax.Array:
    """Probability mass over predicted count, normalised; 0 for a class never predicted."""
    predicted = histogram > 1e-12
    ratio = predicted * probabilities / jnp.where(predicted, histogram, 1)
    return ratio / jnp.where(predicted.any(), ratio.sum(), 1)
