"""What the train step needs from an objective, and what it gives it."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax

from al_jax.config import Config
from al_jax.models.network import Forward, Head
from al_jax.parallel import Devices


class Labelled(NamedTuple):
    images: jax.Array  # uint8 [B, H, W, C]
    labels: jax.Array  # int32 [B]


class Batch(NamedTuple):
    """One device's share of a step's images."""

    labelled: tuple[Labelled, ...]  # `Objective.labelled_draws` independent batches.
    unlabelled: jax.Array  # uint8 [U, H, W, C]
    step: jax.Array
    key: jax.Array  # The same on every device.
    class_weights: jax.Array | None = None  # [C], under distribution alignment.

    def aligned(self, guesses: jax.Array) -> jax.Array:
        """Class probabilities [U, C] as they should teach: reweighted, if alignment is on."""
        if self.class_weights is None:
            return guesses
        weighted = guesses * self.class_weights
        return weighted / weighted.sum(axis=1, keepdims=True)


class Outcome(NamedTuple):
    """What `Objective.loss` returns."""

    loss: jax.Array  # Its mean over the devices is the loss of the global batch.
    metrics: dict[str, jax.Array]
    state: Any = ()  # The same on every device.
    guesses: jax.Array | None = None  # For the unlabelled images, before `Batch.aligned`.
    trusted: jax.Array | bool = True  # Which of the guesses the loss learns from.


@dataclasses.dataclass
class Objective(abc.ABC):
    """A loss as pure functions. Whatever changes between steps lives in its state.

    A subclass defines `loss`. If it is a dataclass, each further field with a default is a setting
    of its own, `options.NAME`. docs/extending.md has an example.
    """

    config: Config
    classes: int
    devices: Devices

    # The names in `Outcome.metrics`.
    metrics = ()  # type: tuple[str, ...]
    labelled_draws = 1
    makes_guesses = False
    # Values for the settings that a config leaves at None, by dotted name.
    defaults: ClassVar[dict[str, Any]] = {}

    @property
    def unlabelled_size(self) -> int:
        """Unlabelled images per step, over all devices."""
        return self.config.batch_size * self.config.unlabelled_ratio

    @property
    def heads(self) -> tuple[Head, ...]:
        """The layers on top of the backbone. `forward` gives the output of each by its name."""
        return (Head("logits", self.classes),)

    def initial_state(self, params: Any) -> Any:
        """A pytree that `loss` gets at the first step. It is saved with every checkpoint."""
        return ()

    @abc.abstractmethod
    def loss(self, forward: Forward, batch: Batch, state: Any) -> Outcome:
        """One device's loss. It is traced by JAX, and differentiated through `forward`."""

    def augment(
        self, view: Callable, key: jax.Array, images: jax.Array, *settings: Any
    ) -> jax.Array:
        """A random `view` of each image, by default under `config.augment`."""
        settings = settings or (self.config.augment,)
        keys = self.devices.keys(key, len(images))
        return jax.vmap(lambda key, image: view(key, image, *settings))(keys, images)


def cross_entropy(logits: jax.Array, labels: jax.Array, weights: Any = 1.0) -> jax.Array:
    """The mean over the rows, each times its weight."""
    return jnp.mean(weights * optax.softmax_cross_entropy_with_integer_labels(logits, labels))
