"""Kills both papers' pipelines with SIGKILL at 20 random moments each, and compares the endings.

    python -m benchmarks.kill [CONFIG...]

Most kills fall a random time after a new save appears, so that they spread over the whole run and
often land inside a save. Every fifth falls at any time, start-up included.
"""

import json
import logging
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from etils import epath

from al_jax.engine.checkpoint import Checkpoints

KILLS = 20
SHARED = ["steps=12", "finetune_steps=24", "eval_every=10", "budgets=10,5,5"]
PIPELINES = {"digits": ["pretrain.steps=10"], "activematch_digits": ["query_every=2"]}


def start(config: str, root: Path, name: str) -> subprocess.Popen:
    words = [sys.executable, "-m", "al_jax", "run", f"--config={config}", "--checkpoint_seconds=0"]
    words += [f"--workdir={root / name}", *(f"--config.{s}" for s in SHARED + PIPELINES[config])]
    # The runs share compiled code, but not the cold start's embeddings.
    caches = {"AL_JAX_CACHE": f"{root / name}.cache", "JAX_COMPILATION_CACHE_DIR": f"{root}/code"}
    environment = os.environ | caches | {"JAX_PLATFORMS": "cpu"}
    with (root / f"{name}.log").open("a") as log:
        return subprocess.Popen(words, env=environment, stdout=log, stderr=log)


def ending(workdir: Path) -> tuple[list, list[bytes]]:
    saved = Checkpoints(epath.Path(workdir / "checkpoints"), read_only=True)
    arrays = jax.tree.leaves(saved.restore(saved.numbers()[-1])["arrays"])
    rounds = json.loads((workdir / "results.json").read_text())["rounds"]
    return rounds, [np.asarray(array).tobytes() for array in arrays]


def main(config: str, root: Path) -> bool:
    start(config, root, "whole").wait()
    workdir, rng, kills, inside_saves = root / "killed", random.Random(0), 0, 0

    def saves(pattern: str = "*") -> set[Path]:
        return {*workdir.glob(f"pretraining/{pattern}"), *workdir.glob(f"checkpoints/{pattern}")}

    for attempt in range(KILLS):
        before, process = saves(), start(config, root, "killed")
        anywhere = attempt % 5 == 4
        while not anywhere and process.poll() is None and not saves() - before:
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 6 if anywhere else 1.0))
        kills += process.poll() is None
        process.kill()
        process.wait()
        inside_saves += bool(saves("*tmp*"))
    start(config, root, "killed").wait()
    same = ending(workdir) == ending(root / "whole")
    log = (root / "killed.log").read_text().splitlines()
    steps = [line.split()[-1].rstrip(".") for line in log if line.startswith("Resuming")]
    print(f"{config}: {kills} kills, {inside_saves} inside a save; resumed at {', '.join(steps)}")
    print(f"{config}: picks, accuracies and state are {'bit-identical' if same else 'DIFFERENT'}")
    return same


if __name__ == "__main__":
    logging.getLogger("absl").setLevel(logging.ERROR)
    for name in sys.argv[1:] or PIPELINES:
        with tempfile.TemporaryDirectory() as folder:
            if not main(name, Path(folder)):
                sys.exit(1)
