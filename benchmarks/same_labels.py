"""Supervised training on the images that a run had labelled at each round, beside that run.

    python -m benchmarks.same_labels WORKDIR STEPS FINETUNE_STEPS [EVAL_EVERY]

It prints a line of JSON for each evaluation. All other settings are the run's.
"""

import dataclasses
import json
import sys

import numpy as np

from al_jax import data, parallel
from al_jax.commands import process
from al_jax.commands.recipe import stored_manifest
from al_jax.experiment.oracle import grade
from al_jax.experiment.plan import plan
from al_jax.experiment.workdir import Workdir
from al_jax.learners.network import NetworkLearner


def main(name: str, steps: int, finetune_steps: int, eval_every: int | None = None) -> None:
    process.set_up()
    workdir = Workdir(name)
    lengths = {"steps": steps, "finetune_steps": finetune_steps}
    config = dataclasses.replace(stored_manifest(workdir).config, method="supervised", **lengths)
    parallel.announce(config.precision)
    dataset, rounds = data.load(config.data), plan(config)
    devices = parallel.devices_for(config.model, config.batch_size)
    learner = NetworkLearner(config, dataset.pool, len(dataset.classes), rounds[-1].end, devices)
    learner.initialise()
    ids = []
    for current, result in zip(rounds, workdir.read_results()["rounds"], strict=False):
        ids += result["selected"]
        rows = np.flatnonzero(np.isin(dataset.pool_ids, ids))
        learner.set_labels(rows, dataset.pool_labels[rows])
        for step in current.evaluates_at(eval_every or config.eval_every):
            list(learner.train(step))
            found = learner.score(dataset.test, frozenset({"probabilities"}))["probabilities"]
            grades = grade(found, dataset.test_labels, dataset.classes)
            print(json.dumps({"labels": len(rows), "step": step, **grades}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
