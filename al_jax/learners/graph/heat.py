"""Where in an image the evidence lies: a class activation map over its regions."""

import math
from collections.abc import Mapping

import numpy as np

from al_jax.learners.graph.views import RARE, PoolViews
from al_jax.models.patches import regions_of

# The views that are means of patches, so that their logits split up by region.
PATCH_VIEWS = ("texture", "odd", RARE)


def rare_regions(views: PoolViews, row: int) -> np.ndarray:
    """Before there are classes, the evidence is whatever is rare."""
    record = views.pool[np.array([row])]
    return _as_map(views.rarity.regions(record)[1][0], record[0])


def for_class(views: PoolViews, row: int, name: str, direction: np.ndarray) -> np.ndarray:
    """`direction` is that of a class, against the others, in the view with this `name`."""
    record = views.pool[np.array([row])]
    if name == RARE:
        regions, _, weights = (each[0] for each in views.rarity.regions(record))
        heat = (weights > 0) * np.maximum(regions @ direction[:-1], 0)
    else:
        heat = regions_of(record)[0][0] @ direction
    return _as_map(heat, record[0])


def view_for(weights: Mapping[str, float]) -> str:
    return max(PATCH_VIEWS, key=lambda name: weights.get(name, 0))


def _as_map(heat_of_region: np.ndarray, record: np.ndarray) -> np.ndarray:
    """A square of patches, from 0 for the median to 1 for the highest."""
    heat = heat_of_region[record["region_of_patch"]]
    heat = np.maximum(heat - np.median(heat), 0)
    return (heat / (heat.max() or 1)).reshape(math.isqrt(len(heat)), -1)
