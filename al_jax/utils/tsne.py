"""t-SNE, for the report's figure and the labelling page's map."""

import numpy as np
from threadpoolctl import threadpool_limits

from al_jax.utils.cache import cache_folder, cached_arrays
from al_jax.utils.files import fingerprint


def can_map(features: np.ndarray) -> bool:
    return min(features.shape) >= 4 and bool(np.ptp(features, axis=0).any())


def places(features: np.ndarray) -> np.ndarray:
    """[N, D] → [N, 2] in the unit square, on one core."""
    path = cache_folder("maps") / f"{fingerprint(features, np.array(features.shape))}.npz"
    return cached_arrays(path, lambda: {"places": _laid_out(features)})["places"]


def _laid_out(features: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(features) - 1) / 3)
    layout = TSNE(perplexity=perplexity, max_iter=500, angle=0.7, random_state=0)
    # Its threads spin while they wait, which is several times slower beside a running job.
    with threadpool_limits(1, "openmp"):
        found = layout.fit_transform(features)
    return (found - found.min(axis=0)) / np.maximum(np.ptp(found, axis=0), 1e-9)
