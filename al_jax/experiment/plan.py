"""The stages that a config asks for: add some labels, then train up to some step."""

from typing import NamedTuple

import numpy as np

from al_jax.config import Config
from al_jax.errors import UserError
from al_jax.selection import find_strategy


class Stage(NamedTuple):
    labels: int  # In all, once this stage's have been added.
    end: int


class Round(NamedTuple):
    """One entry of `budgets`, spent and trained on."""

    start: int
    stages: list[Stage]

    @property
    def end(self) -> int:
        return self.stages[-1].end

    def evaluates_at(self, every: int) -> list[int]:
        return [*range(self.start + every, self.end, every), self.end]


def plan(config: Config) -> list[Round]:
    rounds = [Round(0, [Stage(config.budgets[0], config.steps)])]
    steps = config.finetune_steps
    for budget in config.budgets[1:]:
        labels, start = rounds[-1].stages[-1]
        # A round too short for one label every `query_every` steps asks more often, or for more.
        queries = min(budget, steps) if config.query_every else 1
        gap = min(config.query_every or steps, steps // queries)
        stages = [Stage(labels + budget * n // queries, start + gap * n) for n in range(1, queries)]
        rounds.append(Round(start, [*stages, Stage(labels + budget, start + steps)]))
    return rounds


def strategy_needs(config: Config) -> tuple[frozenset[str], frozenset[str]]:
    """What the cold start and the later queries read. Refuses what the learner cannot give."""
    initial, later = find_strategy(config.initial).needs, find_strategy(config.strategy).reads
    if unavailable := initial - {"embeddings"}:
        raise UserError(
            f"initial={config.initial} needs {' and '.join(sorted(unavailable))} from a "
            "trained classifier, and a cold start has none. Try maxherding, kmeans++ or random."
        )
    if config.is_frozen and "variances" in later:
        raise UserError(
            f"strategy={config.strategy} needs predictions under augmentation, which frozen "
            "embeddings cannot give. Try another strategy, or --config=finetune."
        )
    return initial, later


def query_seed(config: Config, labels: int, purpose: int) -> int:
    """For the query that follows this many labels: 0 scores the pool, and 1 picks."""
    return int(np.random.SeedSequence((config.seed, labels, 1 + purpose)).generate_state(1)[0])
