"""How like the pool an image is, which tells a kind that was never seen from a known one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from al_jax.data.images import Images
from al_jax.utils.vectors import centre, in_blocks, nearest, unit_rows

SAMPLE, NEIGHBOURS = 2048, 10
# Cosines that differ by less than this differ only by rounding.
ROUNDING = 1e-5
# An image with a lower typicality is reported as unlike the pool.
ATYPICAL = 0.01


class Reference(NamedTuple):
    """A random sample of the pool."""

    mean: np.ndarray  # [D]
    points: np.ndarray  # [S, D], centred and of unit length.
    closeness: np.ndarray  # [S], sorted: that of each point to the others.

    def typicality(self, features: np.ndarray) -> np.ndarray:
        """The share of the sample that is no closer to its neighbours than each row is."""
        closeness = in_blocks(
            lambda rows: _closeness(unit_rows(features[rows] - self.mean), self.points),
            len(features),
        )
        return np.searchsorted(self.closeness, closeness + ROUNDING) / len(self.closeness)


def reference(pool: Images, features: Callable[[Images], np.ndarray]) -> Reference:
    sample = features(pool.take(np.sort(np.random.default_rng(0).permutation(len(pool))[:SAMPLE])))
    points = unit_rows(sample - (mean := centre(sample)))
    return Reference(mean, points, np.sort(_closeness(points, points)))


def _closeness(points: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """The mean cosine to the nearest in the sample. An image is not its own neighbour."""
    cosines = nearest(points.astype(np.float32), sample, min(NEIGHBOURS + 1, len(sample)))[0]
    if cosines.shape[1] == 1:
        return cosines[:, 0]
    is_own = cosines[:, :1] > 1 - ROUNDING
    return np.where(is_own, cosines[:, 1:], cosines[:, :-1]).mean(axis=1)
