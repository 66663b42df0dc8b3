"""Times al_jax and a peer in turn on the same work.

    python -m benchmarks.speed [RACE...]

Each contender has a process of its own. On a GPU they all compile at once, and are then timed one
at a time. The peers need the `torch` extra.
"""

import importlib
import multiprocessing
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.datasets import load_sample_images

import al_jax

GPU = shutil.which("nvidia-smi") is not None
SECONDS_PER_SAMPLE = 1.5
SAMPLES = 3
# The variance race scores this many images, 51 views of each, in one unit of work.
SCORED = 1000 if GPU else 10


def photo_crops(count: int = 5000) -> np.ndarray:
    corners = np.random.default_rng(0).integers(0, 290, (count, 2))
    photos = load_sample_images().images
    return np.stack([photos[y % 2][y : y + 128 : 4, x : x + 128 : 4] for y, x in corners])


def clusters(count: int, width: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    points = rng.standard_normal((count, width), np.float32)
    points += rng.standard_normal((100, width), np.float32)[rng.integers(100, size=count)]
    return points


def network(side: str, kind: str, **settings: Any) -> Callable[[int], object]:
    return getattr(importlib.import_module(f"benchmarks.{side}"), kind)(
        pool=photo_crops(), **settings
    )


def our_picks(count: int, width: int) -> Callable[[int], object]:
    points = clusters(count, width)
    return lambda units: [al_jax.select(points, 1000, seed=seed) for seed in range(units)]


def scikit_learn_picks(count: int, width: int) -> Callable[[int], object]:
    points = clusters(count, width)
    return lambda units: [kmeans_plusplus(points, 1000, n_local_trials=1) for _ in range(units)]


def races() -> dict[str, dict[str, Callable[[], Callable[[int], object]]]]:
    """For each race and contender, a function that sets up and returns `work(units)`."""

    def networks(kind: str, ours: dict[str, dict], **common: Any) -> dict[str, Any]:
        peers = {"PyTorch eager": {"compiled": False}, "torch.compile": {"compiled": True}}
        return {
            name: partial(network, side, kind, **common, **settings)
            for side, contenders in (("ours", ours), ("torch_peer", peers))
            for name, settings in contenders.items()
        }

    joint = {"al_jax": {"joint_batch": True}}
    both = joint | {"al_jax, joint_batch=False": {"joint_batch": False}}
    return {
        "mixmatch": networks("training", joint, method="mixmatch"),
        "fixmatch": networks("training", both, method="fixmatch"),
        "activematch": networks("training", both, method="activematch"),
        "variances": networks("variances", {"al_jax": {}}, images_per_unit=SCORED),
        "kmeans++": {
            "al_jax": partial(our_picks, 50_000, 512),
            "scikit-learn": partial(scikit_learn_picks, 50_000, 512),
        },
        "kmeans++_million": {"al_jax": partial(our_picks, 1_000_000, 384)},
    }


def contend(race: str, name: str, pipe: Connection) -> None:
    """Sends the seconds of the first unit, and when told to, the median of the steady ones."""

    def timed(units: int) -> float:
        began = time.perf_counter()
        work(units)
        return (time.perf_counter() - began) / units

    work = races()[race][name]()
    pipe.send(timed(1))
    pipe.recv()
    # Warming up also drains the batches that loader workers have queued.
    units, seconds = 1, timed(1)
    while units * seconds < SECONDS_PER_SAMPLE / 2:
        units = max(units + 1, int(SECONDS_PER_SAMPLE / seconds))
        seconds = timed(units)
    pipe.send(seconds if seconds > 10 else statistics.median(timed(units) for _ in range(SAMPLES)))


def main(chosen: list[str]) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    context = multiprocessing.get_context("spawn")
    entries = [(race, name) for race in chosen or races() for name in races()[race]]
    print(f"{'race':<18}{'contender':<28}{'first, s':>9}{'steady, ms':>12}")
    for group in [entries] if GPU else [[entry] for entry in entries]:
        started = []
        for entry in group:
            pipe, theirs = context.Pipe()
            process = context.Process(target=contend, args=(*entry, theirs))
            process.start()
            theirs.close()
            started.append((entry, pipe, process))
        try:
            firsts = [pipe.recv() for _, pipe, _ in started]
            for ((race, name), pipe, process), first in zip(started, firsts, strict=True):
                pipe.send("go")
                print(f"{race:<18}{name:<28}{first:>9.1f}{1000 * pipe.recv():>12.2f}", flush=True)
                process.kill()
        finally:
            for _, _, process in started:
                process.kill()


if __name__ == "__main__":
    main(sys.argv[1:])
