"""The semi-supervised learner over frozen embeddings. One fit counts as one step."""

import copy
import functools
from collections.abc import Callable, Iterator

import numpy as np

from al_jax.config import Config
from al_jax.data.images import Images
from al_jax.learners import geometry, head
from al_jax.learners.base import Burst
from al_jax.vectors import centre, unit_rows


class _Space:
    """All that follows from the pool alone."""

    def __init__(self, config: Config, pool: Images) -> None:
        self._config, embeddings = config, pool[:]
        self.mean = centre(embeddings)
        self.points = unit_rows(embeddings - self.mean)

    @functools.cached_property
    def geometry(self) -> geometry.Geometry:
        return geometry.learn(self.points, self._config.graph)

    @functools.cached_property
    def for_strategies(self) -> np.ndarray:
        """Smoothing shows the clusters, and the image's own embedding what differs inside them."""
        return unit_rows(
            unit_rows(self.points @ self.geometry.metric) + 0.7 * self.geometry.smoothed
        )


class GraphLearner:
    _head: head.Head
    # Probabilities for the labelled rows, each found without its own label.
    held_out: np.ndarray

    def __init__(self, config: Config, pool: Images, classes: int) -> None:
        self.config, self.pool, self.classes, self.step = config, pool, classes, 0
        self._space = _Space(config, pool)

    def for_classes(self, classes: int) -> "GraphLearner":
        """Another learner, which shares the work on the pool."""
        other = copy.copy(self)
        other.classes = classes
        return other

    @property
    def unit_embeddings(self) -> np.ndarray:
        return self._space.points

    def as_unit(self, embeddings: np.ndarray) -> np.ndarray:
        return unit_rows(embeddings - self._space.mean)

    def initialise(self, backbone: dict | None = None) -> None:
        self.step = 0

    def restore(self, arrays: dict) -> None:
        self.step = int(arrays["step"])
        if self.step:
            self._head = head.Head(**arrays["head"])

    def snapshot(self) -> dict:
        return {"step": np.array(self.step), **(self.weights() if self.step else {})}

    def weights(self) -> dict:
        return {"head": self._head._asdict()}

    def set_labels(self, rows: np.ndarray, labels: np.ndarray) -> None:
        self._labelled = rows, labels

    def fit(self) -> None:
        space = self._space
        self._head, self.held_out = head.fit(
            space.mean, space.points, space.geometry, *self._labelled, self.classes
        )

    def train(self, until: int) -> Iterator[Burst]:
        if steps := max(until - self.step, 0):
            self.fit()
            self.step = until
            yield Burst(steps, {})

    def score(
        self,
        images: Images,
        needs: frozenset[str],
        seed: int = 0,
        on_batch: Callable[[int], None] = lambda done: None,
    ) -> dict[str, np.ndarray]:
        """Only the pool has "embeddings", since they come from its graph."""
        found = {}
        if "embeddings" in needs:
            assert images is self.pool
            found["embeddings"] = self._space.for_strategies
        if "probabilities" in needs:
            found["probabilities"] = self._head.probabilities(images)
        on_batch(len(images))
        return found

    def recent_guesses(self) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(0, np.int32), np.empty(0, np.float32)

    def pseudo_labels(self) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(0, np.int32), np.empty(0, np.int32)
