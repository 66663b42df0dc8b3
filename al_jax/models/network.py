"""A backbone with the heads that an objective asks for."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from al_jax.models.layers import Norm

# Nested dicts of arrays: "params", and "batch_stats" if the network has any.
Variables = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Head:
    """A linear layer, or a two-layer perceptron if `hidden` is set."""

    name: str
    outputs: int
    hidden: int = 0
    norm: bool = False
    after: str | None = None  # The head whose output it reads, if not the backbone's.


class _Head(nn.Module):
    head: Head
    norm: Norm

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        initialise = nn.initializers.glorot_normal()
        if self.head.hidden:
            x = nn.Dense(self.head.hidden, use_bias=not self.head.norm, kernel_init=initialise)(x)
            x = nn.relu(self.norm()(x, train) if self.head.norm else x)
        # Variances between nearly equal predictions need true float32.
        exact = lax.Precision.HIGHEST
        return nn.Dense(self.head.outputs, kernel_init=initialise, precision=exact)(x)


class Network(nn.Module):
    make_backbone: Callable[..., nn.Module]
    heads: tuple[Head, ...]
    norm: Norm
    pixel_mean: tuple[float, ...]
    pixel_std: tuple[float, ...]
    dtype: Any

    @nn.compact
    def __call__(
        self, images: jax.Array, train: bool, transfer: bool = False
    ) -> dict[str, jax.Array]:
        """Maps images from 0 to 255 to "features" and to each head's output, all float32.

        With `transfer`, it gives only the features that the backbone offers to other tasks.
        """
        x = (images / 255 - jnp.array(self.pixel_mean)) / jnp.array(self.pixel_std)
        backbone = self.make_backbone(name="backbone")
        encode = getattr(backbone, "transfer", backbone) if transfer else backbone
        outputs = {"features": encode(x.astype(self.dtype), train).astype(jnp.float32)}
        for head in () if transfer else self.heads:
            layer = _Head(head, self.norm, name=head.name)
            outputs[head.name] = layer(outputs[head.after or "features"], train)
        return outputs


@dataclasses.dataclass
class Forward:
    """The network in training mode, as an objective sees it during one step."""

    network: Network
    variables: Variables
    key: jax.Array

    def __call__(
        self, images: jax.Array, *, track: bool = True, params: Any = None
    ) -> dict[str, jax.Array]:
        """Runs with batch statistics, which also move the running ones if `track` is set."""
        self.key, dropout = jax.random.split(self.key)
        variables = self.variables if params is None else {**self.variables, "params": params}
        outputs, updates = self.network.apply(
            variables, images, train=True, mutable=["batch_stats"], rngs={"dropout": dropout}
        )
        if track:
            self.variables = {**self.variables, **updates}
        return outputs

    def guess(self, images: jax.Array, *, track: bool = False) -> jax.Array:
        """Class probabilities that carry no gradient."""
        frozen = lax.stop_gradient(self.variables["params"])
        return jax.nn.softmax(self(images, track=track, params=frozen)["logits"])
