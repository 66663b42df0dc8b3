"""Pairs of views, and the contrastive losses over them."""

import jax
import jax.numpy as jnp

from al_jax.augment import contrastive_view
from al_jax.config import Views
from al_jax.models.network import Head
from al_jax.objectives.base import Objective
from al_jax.parallel import Devices

PROJECTION = Head("projection", 128, hidden=512)


def two_views(objective: Objective, key: jax.Array, images: jax.Array, views: Views) -> jax.Array:
    """The first view of every image, then the second of every image."""
    doubled = jnp.repeat(images, 2, axis=0)
    both = objective.augment(contrastive_view, key, doubled, views, objective.config.augment.flip)
    return jnp.concatenate([both[0::2], both[1::2]])


def unit(vectors: jax.Array) -> jax.Array:
    return vectors * jax.lax.rsqrt(jnp.sum(vectors**2, axis=-1, keepdims=True) + 1e-12)


def contrastive_loss(
    projections: jax.Array,
    labels: jax.Array | None,
    temperature: float,
    devices: Devices,
    form: str = "activematch",
) -> jax.Array:
    """The loss over the global batch, given this device's projections of `two_views`, [2B, D].

    Views with the same label, or without labels of the same image, are positives. With s the
    softmax shares of an anchor's n positives, "activematch" is Eq. 1 of Yuan et al., −log(Σs)/n,
    and "supcon" is L_out of Khosla et al., −mean(log s). Without labels both are NT-Xent.
    """
    views = jnp.concatenate(devices.gather(jnp.split(unit(projections), 2)))
    groups = jnp.arange(len(views) // 2) if labels is None else devices.gather(labels)
    groups = jnp.tile(groups, 2)
    others = ~jnp.eye(len(views), dtype=bool)
    positives = (groups[:, None] == groups) & others
    similarities = jnp.where(others, views @ views.T / temperature, -1e30)
    log_shares = jax.nn.log_softmax(similarities)
    if form == "supcon":
        gains = jnp.where(positives, log_shares, 0).sum(axis=1)
    else:
        gains = jax.nn.logsumexp(jnp.where(positives, log_shares, -1e30), axis=1)
    return -jnp.mean(gains / positives.sum(axis=1))
