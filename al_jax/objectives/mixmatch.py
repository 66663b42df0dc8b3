"""MixMatch (Berthelot et al., 2019), with one batch-norm pass over all the mixed images."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import special

from al_jax.augment import weak_view
from al_jax.models.network import Forward
from al_jax.objectives.base import Batch, Objective, Outcome

# MixUp weights come from a table of this many Beta quantiles.
QUANTILES = 4096


def sharpen(probabilities: jax.Array, temperature: float) -> jax.Array:
    return jax.nn.softmax(jnp.log(probabilities) / temperature)


class MixMatch(Objective):
    metrics = ("labelled_loss", "unlabelled_loss", "confidence")
    makes_guesses = True

    def loss(self, forward: Forward, batch: Batch, state: Any) -> Outcome:
        settings = self.config.mixmatch
        mix_key, labelled_key, *view_keys = jax.random.split(batch.key, 2 + settings.views)
        images, labels = batch.labelled[0]
        views = [self.augment(weak_view, key, batch.unlabelled) for key in view_keys]
        guesses = forward.guess(jnp.concatenate(views)).reshape(settings.views, -1, self.classes)
        guesses = guesses.mean(axis=0)

        mixed, targets = self._mix_up(
            mix_key,
            [self.augment(weak_view, labelled_key, images), *views],
            [jax.nn.one_hot(labels, self.classes)]
            + [sharpen(batch.aligned(guesses), settings.temperature)] * settings.views,
        )
        logits, count = forward(mixed)["logits"], len(labels)
        labelled_loss = optax.softmax_cross_entropy(logits[:count], targets[:count]).mean()
        unlabelled_loss = jnp.mean((jax.nn.softmax(logits[count:]) - targets[count:]) ** 2)
        weight = settings.unlabelled_weight * jnp.minimum(batch.step / settings.ramp_steps, 1)
        metrics = {
            "labelled_loss": labelled_loss,
            "unlabelled_loss": unlabelled_loss,
            "confidence": guesses.max(axis=1).mean(),
        }
        return Outcome(labelled_loss + weight * unlabelled_loss, metrics, guesses=guesses)

    def _mix_up(
        self, key: jax.Array, images: list[jax.Array], targets: list[jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        """Mixes each of this device's rows with a partner from anywhere in the global batch."""
        sizes = np.array([len(group) for group in images]) * self.devices.count
        groups = np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])
        own = jnp.concatenate([self.devices.own(jnp.asarray(group)) for group in groups])
        partner_key, weight_key = jax.random.split(key)
        partners = jax.random.permutation(partner_key, sizes.sum())[own]
        weights = mixup_weights(weight_key, sizes.sum(), self.config.mixmatch.alpha)[own]

        def mix(parts: list[jax.Array]) -> jax.Array:
            others = jnp.concatenate(self.devices.gather(parts))[partners]
            share = weights.reshape(-1, *[1] * (others.ndim - 1))
            return share * jnp.concatenate(parts) + (1 - share) * others

        return mix(images), mix(targets)


def mixup_weights(key: jax.Array, count: int, alpha: float) -> jax.Array:
    """max(λ, 1 − λ) for λ ~ Beta(α, α).

    JAX's own Beta sampler loops until it accepts, which stalls an accelerator on every step.
    """
    upper_half = special.betaincinv(
        alpha, alpha, 0.5 + (np.arange(QUANTILES) + 0.5) / QUANTILES / 2
    )
    return jnp.asarray(upper_half, jnp.float32)[jax.random.randint(key, (count,), 0, QUANTILES)]
