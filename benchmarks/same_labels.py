"""Supervised training on the images that a run had labelled at each round, beside that run.

    python -m benchmarks.same_labels WORKDIR STEPS FINETUNE_STEPS [EVAL_EVERY]

It prints a line of JSON for each evaluation. All other settings are the run's. If that is still
going, this waits for its picks.
"""

import dataclasses
import json
import sys
import time

import numpy as np

from al_jax import parallel
from al_jax.cli import process
from al_jax.engine.checkpoint import Checkpoints
from al_jax.engine.evaluation import grade
from al_jax.engine.plan import plan
from al_jax.engine.workdir import Workdir
from al_jax.experiment.finished_run import dataset_of
from al_jax.experiment.manifest import read_manifest
from al_jax.learners.network.learner import NetworkLearner


def picks(workdir: Workdir, count: int) -> np.ndarray:
    """The first `count` pool rows that the run labelled."""
    while True:
        saved = Checkpoints(workdir.checkpoints, read_only=True)
        selected = saved.restore(saved.numbers()[-1])["record"]["selected"]
        if len(selected) >= count:
            return np.array(selected[:count])
        time.sleep(30)


def main(name: str, steps: int, finetune_steps: int, eval_every: int | None = None) -> None:
    process.set_up()
    workdir = Workdir(name)
    lengths = {"steps": steps, "finetune_steps": finetune_steps}
    manifest = read_manifest(workdir)
    config = dataclasses.replace(manifest.config, method="supervised", **lengths)
    parallel.announce(config.precision)
    dataset, rounds = dataset_of(manifest, None), plan(config)
    learner = NetworkLearner(config, dataset.pool, len(dataset.classes), rounds[-1].end)
    learner.initialise()
    for current in rounds:
        rows = picks(workdir, current.stages[-1].labels)
        learner.set_labels(rows, dataset.pool_labels[rows])
        for step in current.evaluates_at(eval_every or config.eval_every):
            learner.fit(step)
            found = learner.score(dataset.test, frozenset({"probabilities"}))["probabilities"]
            grades = grade(found, dataset.test_labels, dataset.classes)
            print(json.dumps({"labels": len(rows), "step": step, **grades}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
