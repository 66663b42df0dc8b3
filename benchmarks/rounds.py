"""The seconds and peak memory of whole commands, as a person goes through labelling rounds.

    python -m benchmarks.rounds DATA...

Each DATA is a folder of class folders, whose embeddings should be cached, or a number of made-up
embeddings in 50 classes, or NUMBER:views for those with made-up views as well.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from al_jax.models.patches import record_type

CLASSES, WIDTH = 50, 384


def timed(what: str, *arguments: str) -> None:
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        [sys.executable, "-m", "al_jax", *arguments], stdout=quiet, stderr=quiet
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"al_jax {' '.join(arguments)} failed.")
    print(
        f"  {what:<28}{time.perf_counter() - began:6.1f} s{usage.ru_maxrss / 1e6:6.2f} GB",
        flush=True,
    )


def answer(sheet: Path) -> None:
    with sheet.open(newline="", encoding="utf-8-sig") as file:
        ids = [row["id"] for row in csv.DictReader(file)]
    rows = [(id, int(id) % CLASSES if id.isdigit() else Path(id).parent.name) for id in ids]
    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows([("id", "label"), *rows])


def made_up(name: str, folder: Path) -> str:
    count, _, has_views = name.partition(":")
    # Unseeded, since a pool that the cache has seen would skip the first round's work.
    rng, labels = np.random.default_rng(), np.arange(int(count)) % CLASSES

    def vectors() -> np.ndarray:
        centres = rng.standard_normal((CLASSES, WIDTH), np.float32)
        return centres[labels] + 2 * rng.standard_normal((len(labels), WIDTH), np.float32)

    if not has_views:
        np.save(folder / "pool.npy", vectors())
        return str(folder / "pool.npy")
    layout = record_type(WIDTH, 256)
    views = np.ones(len(labels), [(field, layout[field]) for field in layout.names[1:]])
    for field in ("middle", "texture", "odd"):
        views[field] = vectors()
    views["regions"] = rng.integers(-127, 128, views["regions"].shape, np.int8)
    views["region_of_patch"] = rng.integers(0, layout["regions"].shape[0], (len(labels), 256))
    # The offset makes the images look alike, which is the slow case: all five views start level.
    np.savez(folder / "pool.npz", train_embeddings=vectors() + 3, train_views=views)
    return str(folder / "pool.npz")


def main(name: str) -> None:
    print(name)
    with tempfile.TemporaryDirectory() as scratch:
        source = name if Path(name).is_dir() else made_up(name, Path(scratch))
        work, sheet = f"--workdir={scratch}/work", Path(scratch, "work/queries.csv")
        timed("select, the first 100", "select", work, f"--data={source}", "--budget=100")
        answer(sheet)
        timed("select, the next 100", "select", work, f"--labels={sheet}", "--budget=100")
        answer(sheet)
        timed("predict", "predict", work, f"--labels={sheet}", f"--out={scratch}/predictions.csv")
        timed("export", "export", work, f"--out={scratch}/model")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        main(argument)
