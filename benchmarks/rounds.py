"""The seconds and peak memory of whole commands, as a person goes through labelling rounds.

    python -m benchmarks.rounds DATA...

Each DATA is a folder of class folders, whose embeddings should be cached, or a number of made-up
embeddings in 50 classes.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CLASSES = 50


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


def made_up(count: int, path: Path) -> str:
    # Unseeded, since a pool that the cache has seen would skip the first round's work.
    rng = np.random.default_rng()
    centres = rng.standard_normal((CLASSES, 384), np.float32)
    noise = 2 * rng.standard_normal((count, 384), np.float32)
    np.save(path, centres[np.arange(count) % CLASSES] + noise)
    return str(path)


def main(name: str) -> None:
    print(name)
    with tempfile.TemporaryDirectory() as scratch:
        source = made_up(int(name), Path(scratch, "pool.npy")) if name.isdigit() else name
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
