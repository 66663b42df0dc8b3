"""The view of an image's rare regions: those that are least like any in the rest of the pool."""

from typing import NamedTuple

import numpy as np

from al_jax.data.images import Images
from al_jax.models.patches import regions_of
from al_jax.utils.vectors import unit_rows

# The pool's statistics come from the regions of this many images.
SAMPLE = 1024
RIDGE = 0.02
# The view is the mean of the rarest regions that make up this share of the image.
RARE_SHARE = 0.03
IMAGES_AT_ONCE = 256


class Rarity(NamedTuple):
    """A Gaussian of the pool's regions."""

    mean: np.ndarray  # [D]
    whitening: np.ndarray  # [D, D]
    peaks: np.ndarray  # Sorted: the distance of each sampled image's rarest region.

    def regions(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Directions [N, R, D], squared Mahalanobis distances [N, R], and weights in the view."""
        centres, shares = regions_of(records)
        directions = unit_rows(centres.reshape(-1, len(self.mean)) - self.mean)
        distances = np.square(directions @ self.whitening).sum(axis=1).reshape(shares.shape)
        distances[shares == 0] = 0
        is_rarer = distances[:, None] > distances[..., None]
        room = RARE_SHARE - (is_rarer * shares[:, None]).sum(axis=2)
        return directions.reshape(centres.shape), distances, np.clip(room, 0, shares)

    def vectors(self, images: Images) -> np.ndarray:
        """[N, D + 1]. An image with nothing rare in it leans to the last axis, with its like."""
        blocks = []
        for first in range(0, len(images), IMAGES_AT_ONCE):
            directions, distances, weights = self.regions(images[first : first + IMAGES_AT_ONCE])
            rare = unit_rows(np.einsum("nr,nrd->nd", weights, directions))
            ranks = np.interp(distances.max(axis=1), self.peaks, np.linspace(0, 1, len(self.peaks)))
            blocks.append(np.column_stack([ranks[:, None] * rare, np.sqrt(1 - ranks**2)]))
        return np.concatenate(blocks).astype(np.float32)


def learn(pool: Images) -> Rarity:
    records = pool[np.sort(np.random.default_rng(0).permutation(len(pool))[:SAMPLE])]
    centres, shares = regions_of(records)
    centres, shares = centres.reshape(shares.size, -1), shares.ravel()
    mean = np.average(centres, axis=0, weights=shares)
    covariance = np.cov(unit_rows(centres - mean).T, aweights=shares, ddof=0)
    variances, axes = np.linalg.eigh(covariance)
    whitening = axes / np.sqrt(np.maximum(variances, 0) + RIDGE * variances.mean() + 1e-12)
    distances = Rarity(mean, whitening, np.empty(0)).regions(records)[1]
    return Rarity(mean, whitening, np.sort(distances.max(axis=1)))
