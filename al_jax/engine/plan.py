"""The stages that a config asks for: add some labels, then train up to some step."""

from typing import NamedTuple

from al_jax.config import Config
from al_jax.learners import learner_type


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
    first_steps, steps, query_every = learner_type(config).schedule(config)
    rounds = [Round(0, [Stage(config.budgets[0], first_steps)])]
    for budget in config.budgets[1:]:
        labels, start = rounds[-1].stages[-1]
        # A round too short for one label every `query_every` steps asks more often, or for more.
        queries = min(budget, steps) if query_every else 1
        gap = min(query_every or steps, steps // queries)
        stages = [Stage(labels + budget * n // queries, start + gap * n) for n in range(1, queries)]
        rounds.append(Round(start, [*stages, Stage(labels + budget, start + steps)]))
    return rounds
