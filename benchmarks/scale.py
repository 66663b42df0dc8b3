"""Scores and selects from pools of growing size, in less memory than the images take.

    python -m benchmarks.scale FOLDER [SIZE...]

It writes random 40×40 colour images to FOLDER, 4.8 GB for a million, and maps them as a run maps
its cache. Apply the memory cap from outside, for example with
`systemd-run --user --scope -p MemoryMax=4G`.
"""

import sys
import time
from pathlib import Path

import numpy as np

import al_jax
from al_jax import parallel
from al_jax.config import Config
from al_jax.data.images import Images
from al_jax.learners import resolve
from al_jax.learners.network.learner import NetworkLearner

SHAPE = (40, 40, 3)
BUDGET = 1000


def write_images(path: Path, count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for first in range(0, count, 1000):
            file.write(rng.bytes(min(1000, count - first) * int(np.prod(SHAPE))))
    return np.memmap(path, np.uint8, "r", shape=(count, *SHAPE))


def measure(pool: Images) -> str:
    config = resolve(Config(model="small", augmentations=2, steps=20))
    learner = NetworkLearner(config, pool, 10, config.steps, parallel.Devices())
    learner.initialise()
    learner.set_labels(np.arange(100), np.arange(100) % 10)
    list(learner.train(config.steps))

    began = time.perf_counter()
    found = learner.score(pool, frozenset({"embeddings", "variances"}))
    scored = time.perf_counter()
    al_jax.select(budget=BUDGET, strategy="consistency_embedding", **found)
    return (
        f"{len(pool):>9,} images, {np.prod(pool.shape) / 1e9:.2f} GB: "
        f"scoring {scored - began:.1f} s, selection {time.perf_counter() - scored:.1f} s"
    )


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[2:]] or [100_000, 1_000_000]
    target = Path(sys.argv[1]) / "al_jax_scale.bin"
    try:
        images = write_images(target, max(sizes))
        for size in sizes:
            print(measure(Images(images, np.arange(size))), flush=True)
    finally:
        target.unlink(missing_ok=True)
