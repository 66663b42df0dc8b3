"""The graph learner, behind the interface that all learners have."""

import functools

import numpy as np

from al_jax.config import Config, Graph
from al_jax.data.images import Images
from al_jax.learners.frozen import FrozenLearner
from al_jax.learners.graph import geometry, head
from al_jax.utils.vectors import unit_rows

# The weight of the smoothed embedding, beside the image's own, in what strategies read.
SMOOTHED_WEIGHT = 0.7


class _PoolStructure:
    """What needs no label. It is computed when first needed, and shared by `for_classes`."""

    def __init__(self, points: np.ndarray, settings: Graph) -> None:
        self._points, self._settings = points, settings

    @functools.cached_property
    def geometry(self) -> geometry.Geometry:
        return geometry.learn(self._points, self._settings)

    @functools.cached_property
    def for_strategies(self) -> np.ndarray:
        """Smoothing shows the clusters, and the image's own embedding what differs inside them."""
        own = unit_rows(self._points @ self.geometry.metric)
        return unit_rows(own + SMOOTHED_WEIGHT * self.geometry.smoothed)


class GraphLearner(FrozenLearner):
    head_type = head.GraphHead

    def __init__(self, config: Config, pool: Images, classes: int, planned_steps: int = 0) -> None:
        super().__init__(config, pool, classes, planned_steps)
        self._structure = _PoolStructure(self.points, config.graph)

    def fitted_head(self, rows: np.ndarray, labels: np.ndarray) -> head.GraphHead:
        fitted, self._held_out = head.fit(
            self.mean, self.points, self._structure.geometry, rows, labels, self.classes
        )
        return fitted

    def embeddings_for_strategies(self) -> np.ndarray:
        return self._structure.for_strategies

    def held_out_probabilities(self, rows: np.ndarray) -> np.ndarray:
        return self._held_out
