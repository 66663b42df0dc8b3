"""A user's own models and strategies, named as `plugins:name`."""

import functools
from typing import Any

import flax.linen as nn
import numpy as np

from al_jax.models.dinov2 import DINOv2
from al_jax.models.layers import Conv
from al_jax.models.siglip import SigLIP
from al_jax.selection import strategy

TinyDINOv2 = functools.partial(DINOv2, width=128, depth=2)
TinySigLIP = functools.partial(SigLIP, width=64, depth=1)


class Tiny(nn.Module):
    """Compiles in a moment, and still has batch norm."""

    norm: Any

    @nn.compact
    def __call__(self, x, train):
        x = nn.Dense(32, use_bias=False)(x.reshape(len(x), -1))
        return nn.tanh(self.norm()(x, train))


class TinyConvolutional(nn.Module):
    """Our own convolution and batch norm, whose gradients are hand-written."""

    norm: Any

    @nn.compact
    def __call__(self, x, train):
        return nn.relu(self.norm()(Conv(8, 3, 2)(x), train)).reshape(len(x), -1)


class Plain(nn.Module):
    """Written with no knowledge of al_jax."""

    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train)(nn.Conv(4, (3, 3))(x))
        return nn.Dropout(0.1, deterministic=not train)(nn.relu(x).reshape(len(x), -1))


class Unpooled(nn.Module):
    def __call__(self, x, train):
        return x


@strategy("embeddings")
def longest(query):
    return query.highest(np.linalg.norm(query.embeddings, axis=1))


@strategy()
def repeats(query):
    return np.zeros(query.budget, int)


def unmarked(query):
    return np.arange(query.budget)


@strategy("probabilities")
def from_class(query, wanted=0):
    """Also checks what a strategy is shown of the labels."""
    assert np.array_equal(query.labels >= 0, query.labelled)
    return query.highest(query.probabilities[:, wanted])
