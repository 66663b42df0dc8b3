"""The views of a pool, each a vector for every image, and what can be learnt of them unlabelled."""

import functools
from collections.abc import Mapping

import numpy as np

from al_jax.config import Graph
from al_jax.data.images import EMBEDDING, OWN, TEXT, Images
from al_jax.learners.graph import geometry, rarity
from al_jax.learners.graph.rarity import Rarity
from al_jax.utils.cache import cache_folder, cached_arrays
from al_jax.utils.files import content_key, fingerprint
from al_jax.utils.vectors import centre, unit_rows

RARE = "rare"
# Each view, and the field of a learner's inputs that it comes from.
FIELDS = {name: name for name in (EMBEDDING, TEXT, OWN, "middle", "texture", "odd")}
FIELDS[RARE] = "regions"
# The weight of the smoothed embedding, beside the image's own, in what strategies read.
SMOOTHED_WEIGHT = 0.7


def names_in(inputs: Images) -> list[str]:
    return [name for name, field in FIELDS.items() if field in inputs.fields]


def vectors_of(inputs: Images, name: str, model: Rarity | None) -> Images:
    """Only the rare view needs the pool's `model`."""
    return Images.of(model.vectors(inputs)) if model and name == RARE else inputs.field(name)


class View:
    def __init__(self, vectors: Images, settings: Graph) -> None:
        self.vectors, self._settings = vectors, settings
        values = np.asarray(vectors[:], np.float32)
        self.mean = centre(values)
        self.points = unit_rows(values - self.mean)

    @functools.cached_property
    def geometry(self) -> geometry.Geometry:
        return geometry.learn(self.points, self._settings)

    def measured(self, rows: np.ndarray | slice) -> np.ndarray:
        """Unit vectors under the metric."""
        return unit_rows(self.points[rows] @ self.geometry.metric)

    @functools.cached_property
    def for_strategies(self) -> np.ndarray:
        """Smoothing shows the clusters, and the image's own embedding what differs inside them."""
        return unit_rows(self.measured(slice(None)) + SMOOTHED_WEIGHT * self.geometry.smoothed)


class PoolViews(dict[str, View]):
    """Each view is made when it is first looked up."""

    def __init__(self, pool: Images, settings: Graph) -> None:
        super().__init__()
        self.pool, self.names, self._settings = pool, names_in(pool), settings

    def __missing__(self, name: str) -> View:
        vectors = Images.of(self._rare["vectors"]) if name == RARE else self.pool.field(name)
        self[name] = View(vectors, self._settings)
        return self[name]

    @property
    def rarity(self) -> Rarity:
        return Rarity(*(self._rare[name] for name in Rarity._fields))

    def for_strategies(self, weights: Mapping[str, float]) -> np.ndarray:
        """Unit vectors whose cosine is the weighted mean of the views' cosines."""
        if len(weights) == 1:
            return self[next(iter(weights))].for_strategies
        return np.hstack([w**0.5 * self[name].for_strategies for name, w in weights.items()])

    @functools.cached_property
    def _rare(self) -> dict[str, np.ndarray]:
        def compute() -> dict[str, np.ndarray]:
            model = rarity.learn(self.pool)
            return {**model._asdict(), "vectors": model.vectors(self.pool)}

        if len(self.pool) < geometry.CACHED_FROM:
            return compute()
        key = content_key(geometry.VERSION, RARE, fingerprint(self.pool.field("odd")[:]))
        return cached_arrays(cache_folder("geometry") / f"{key}.npz", compute)
