"""t-SNE maps of several sets of representations at once."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from al_jax import parallel
from al_jax.data.images import fingerprint
from al_jax.files import cache_folder, write_atomically
from al_jax.progress import progress_bar


def can_map(features: np.ndarray) -> bool:
    return len(features) >= 4 and features.shape[1] >= 2 and bool(np.ptp(features, axis=0).any())


def maps(sets: list[np.ndarray]) -> list[np.ndarray]:
    """[N, D] → [N, 2] for each."""
    found = []
    with (
        ThreadPoolExecutor(parallel.cores()) as pool,
        progress_bar("t-SNE", len(sets), "map", delay=2) as bar,
    ):
        for points in pool.map(_map, sets):
            found.append(points)
            bar.update()
    return found


def _map(features: np.ndarray) -> np.ndarray:
    # A sweep that is under way is reported again and again.
    cached = cache_folder("maps") / f"{fingerprint(features, np.array(features.shape))}.npy"
    if not cached.exists():
        from sklearn.manifold import TSNE

        perplexity = min(30, (len(features) - 1) / 3)
        tsne = TSNE(perplexity=perplexity, max_iter=500, angle=0.7, random_state=0)
        # Its threads spin while they wait, which is five times slower beside a running job.
        with threadpool_limits(1, "openmp"):
            np.save(file := io.BytesIO(), tsne.fit_transform(features))
        write_atomically(cached, file.getvalue())
    return np.load(cached)
