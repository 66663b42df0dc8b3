"""What the loop needs of a learner."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from al_jax.config import Config
from al_jax.data.images import Images


class Burst(NamedTuple):
    steps: int
    metrics: dict[str, float]  # Means over those steps.


class Learner(Protocol):
    """`NetworkLearner` documents each method."""

    config: Config
    step: int

    def initialise(self, backbone: dict | None = None) -> None: ...

    def restore(self, arrays: dict) -> None: ...

    def snapshot(self) -> dict: ...

    def weights(self) -> dict: ...

    def set_labels(self, rows: np.ndarray, labels: np.ndarray) -> None: ...

    def train(self, until: int) -> Iterator[Burst]: ...

    def score(
        self,
        images: Images,
        needs: frozenset[str],
        seed: int = 0,
        on_batch: Callable[[int], None] = ...,
    ) -> dict[str, np.ndarray]: ...

    def recent_guesses(self) -> tuple[np.ndarray, np.ndarray]: ...

    def pseudo_labels(self) -> tuple[np.ndarray, np.ndarray]: ...
