"""Shortens a config so that its run fits a time on this machine.

    python -m benchmarks.shorten SECONDS OUT.json CONFIG DATA [--config.a.b=value...]

It times each kind of step and the scoring of images, scales the three lengths of training by one
factor, and writes those settings with the devices that it ran on.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from al_jax import data, parallel
from al_jax.cli import overrides as flags
from al_jax.cli import process
from al_jax.config import Config
from al_jax.engine.cold_start import pretraining_config
from al_jax.engine.plan import plan
from al_jax.engine.query import strategy_needs
from al_jax.engine.recipe import Request, resolved_config
from al_jax.learners.network.learner import NetworkLearner

SAMPLE_SECONDS = 2
EVALUATIONS = 20
# Of the time that is left, for the parts that are not timed: starting, saving and selecting.
MARGIN = 0.2


class Cost(NamedTuple):
    """Seconds."""

    fixed: float  # Whatever the length: compiling, scoring and evaluating.
    training: float  # At full length.


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def training_cost(learner: NetworkLearner, steps: int) -> Cost:
    def train(count: int) -> float:
        return timed(lambda: list(learner.train(learner.step + count)))

    fixed, training = timed(learner.initialise), 0.0
    ends = [*(phase.first_step for phase in learner.phases[1:]), steps]
    for phase, end in zip(learner.phases, ends, strict=True):
        learner.step = phase.first_step
        fixed += train(1)
        count = math.ceil(SAMPLE_SECONDS * 2 / train(2))
        training += (end - phase.first_step) * train(count) / count
    return Cost(fixed, training)


def scoring_cost(learner: NetworkLearner, needs: frozenset[str], images: int) -> float:
    count = 4096 if parallel.on_accelerator() else 64
    sample = learner.pool.take(np.arange(min(count, len(learner.pool))))
    first, again = (timed(lambda: learner.score(sample, needs)) for _ in range(2))
    return first + again * images / len(sample)


def cost_of(config: Config, dataset: data.Dataset) -> Cost:
    def learner_for(recipe: Config, classes: int, steps: int) -> NetworkLearner:
        devices = parallel.devices_for(recipe.model, recipe.batch_size)
        return NetworkLearner(recipe, dataset.pool, classes, steps, devices)

    (initial_needs, needs), rounds, pool = strategy_needs(config), plan(config), len(dataset.pool)
    learner = learner_for(config, len(dataset.classes), rounds[-1].end)
    # The labels do not matter to the time.
    rows = np.arange(config.budgets[0])
    learner.set_labels(rows, rows % len(dataset.classes))
    fixed, training = training_cost(learner, rounds[-1].end)
    evaluated = (EVALUATIONS + len(rounds)) * len(dataset.test)
    fixed += scoring_cost(learner, frozenset({"probabilities"}), evaluated)
    if needs and not config.query_every:
        fixed += scoring_cost(learner, needs, (len(rounds) - 1) * pool)
    if initial_needs or config.pretrain.warm_start:
        recipe = pretraining_config(config)
        learner = learner_for(recipe, 0, recipe.steps)
        cost = training_cost(learner, recipe.steps)
        fixed += cost.fixed + scoring_cost(learner, frozenset({"transfer"}), pool)
        training += cost.training
    return Cost(fixed, training)


def shortened(config: Config, cost: Cost, seconds: float) -> dict[str, int]:
    """The settings to change. Training gets a quarter of the time even if the rest overruns."""
    for_training = max((1 - MARGIN) * seconds - cost.fixed, seconds / 4)
    if (factor := for_training / cost.training) >= 1:
        return {}
    lengths = {"steps": config.steps, "finetune_steps": config.finetune_steps}
    if config.initial != "random" or config.pretrain.warm_start:
        lengths["pretrain.steps"] = config.pretrain.steps
    settings = {name: math.ceil(steps * factor) for name, steps in lengths.items()}
    return settings | {"eval_every": math.ceil(plan(config)[-1].end * factor / EVALUATIONS)}


def main(seconds: str, out: str, name: str, source: str, *overrides: str) -> None:
    began = time.monotonic()
    process.set_up()
    config = resolved_config(Request(name, source, flags.settings(overrides)))
    parallel.announce(config.precision)
    cost = cost_of(config, data.load(config.data))
    settings = shortened(config, cost, max(float(seconds) - (time.monotonic() - began), 1))
    found = {"settings": settings, "devices": parallel.describe(config.precision)}
    Path(out).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
