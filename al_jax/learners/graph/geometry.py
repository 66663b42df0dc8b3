"""What the unlabelled pool teaches: a metric, and embeddings smoothed over a neighbour graph."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy import sparse

from al_jax import parallel
from al_jax.config import Graph
from al_jax.utils.cache import cache_folder, cached_arrays
from al_jax.utils.files import content_key, fingerprint
from al_jax.utils.vectors import nearest, unit_rows

# Raise this when the result changes, so that older caches are not used.
VERSION = 1
CACHED_FROM = 5000
# The metric is measured twice, on this many images and their neighbours under the last one.
METRIC_PASSES, METRIC_SAMPLE, METRIC_RIDGE = 2, 3072, 0.3
DIFFUSION, DIFFUSION_STEPS = 0.9, 16


class Geometry(NamedTuple):
    metric: np.ndarray  # [D, D]
    smoothed: np.ndarray  # [N, D], of unit length.


def learn(points: np.ndarray, settings: Graph) -> Geometry:
    """From centred embeddings of unit length."""
    if len(points) < CACHED_FROM:
        return _learn(points, settings)
    key = content_key(
        VERSION, points.shape, fingerprint(points), settings.neighbours, settings.size
    )
    path = cache_folder("geometry") / f"{key}.npz"
    return Geometry(**cached_arrays(path, lambda: _learn(points, settings)._asdict()))


def _learn(points: np.ndarray, settings: Graph) -> Geometry:
    order = np.random.default_rng(0).permutation(len(points))
    inside, outside = order[: settings.size], order[settings.size :]
    sample, count = points[inside], min(settings.neighbours, len(inside) - 1)
    metric = np.eye(points.shape[1], dtype=np.float32)
    if not count:
        return Geometry(metric, points)
    some = sample[: 3 * METRIC_SAMPLE]
    for _ in range(METRIC_PASSES):
        metric = _metric(some, unit_rows(some @ metric), count)
    measured = unit_rows(sample @ metric)

    smoothed = np.empty_like(points)
    smoothed[inside] = diffused = _diffuse(_graph(measured, count), measured)
    # An image outside the graph takes one step of the same diffusion.
    for rows in np.array_split(outside, range(settings.size, len(outside), settings.size)):
        if len(rows):
            own = unit_rows(points[rows] @ metric)
            around = _averaging(_links(*nearest(own, measured, count), len(measured)))
            smoothed[rows] = DIFFUSION * (around @ diffused) + (1 - DIFFUSION) * own
    return Geometry(metric, unit_rows(smoothed))


def _metric(points: np.ndarray, measured: np.ndarray, count: int) -> np.ndarray:
    """Neighbours mostly share a class, so the directions in which they differ are shrunk."""
    around = _averaging(_neighbours(measured[:METRIC_SAMPLE], measured, count))
    differences = points[:METRIC_SAMPLE] - around @ points
    variances, axes = np.linalg.eigh((differences.T @ differences).astype(np.float64))
    relative = np.maximum(variances, 0) / max(variances.mean(), 1e-12)
    return (axes / np.sqrt(relative + METRIC_RIDGE)).astype(np.float32)


def _graph(points: np.ndarray, count: int) -> sparse.csr_array:
    """A link is weak unless its ends share neighbours, which keeps small classes apart."""
    links = _neighbours(points, points, count)
    circles = links.sign() + sparse.eye_array(len(points), dtype=np.float32)
    links = links.maximum(links.T).tocoo()
    shared = circles[links.row].multiply(circles[links.col]).sum(axis=1)
    links.data *= shared**2
    scale = sparse.diags_array(1 / np.sqrt(np.maximum(links.sum(axis=1), 1e-12)))
    return sparse.csr_array(scale @ links @ scale, dtype=np.float32)


def _diffuse(graph: sparse.csr_array, points: np.ndarray) -> np.ndarray:
    def run(columns: np.ndarray) -> np.ndarray:
        state, source = np.ascontiguousarray(columns), (1 - DIFFUSION) * columns
        for _ in range(DIFFUSION_STEPS):
            state = step @ state
            state += source
        return state

    # A few columns at a time stay in a core's cache.
    step, parts = DIFFUSION * graph, np.array_split(points, -(-points.shape[1] // 32), axis=1)
    with ThreadPoolExecutor(parallel.cores()) as pool:
        return np.concatenate(list(pool.map(run, parts)), axis=1)


def _neighbours(first: np.ndarray, points: np.ndarray, count: int) -> sparse.csr_array:
    """Links from the `first` rows of `points`. Each is its own nearest, which is left out."""
    cosines, rows = nearest(first, points, count + 1)
    return _links(cosines[:, 1:], rows[:, 1:], len(points))


def _links(cosines: np.ndarray, rows: np.ndarray, size: int) -> sparse.csr_array:
    weights = np.maximum(cosines, 1e-3).ravel() ** 3
    starts = np.arange(0, rows.size + 1, rows.shape[1])
    return sparse.csr_array((weights, rows.ravel(), starts), (len(rows), size))


def _averaging(links: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(1 / links.sum(axis=1)) @ links
