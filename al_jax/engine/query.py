"""Calls a config's strategies, with a seed that follows from how many labels there are."""

from collections.abc import Mapping, Sequence

import numpy as np

from al_jax.config import Config
from al_jax.errors import UserError
from al_jax.learners import learner_type
from al_jax.selection import find_strategy, select
from al_jax.utils import lookup

SCORING, PICKING = 1, 2


def strategy_needs(config: Config) -> tuple[frozenset[str], frozenset[str]]:
    """What the cold start and the later queries read. Refuses what the learner cannot give."""
    initial, later = find_strategy(config.initial).needs, find_strategy(config.strategy).reads
    if unavailable := initial - {"embeddings"}:
        raise UserError(
            f"initial={config.initial} needs {' and '.join(sorted(unavailable))} from a "
            "trained classifier, and a cold start has none. Try maxherding, kmeans++ or random."
        )
    if unavailable := later - learner_type(config).gives:
        raise UserError(
            f"strategy={config.strategy} needs {' and '.join(sorted(unavailable))} under "
            f"augmentation, which method={config.method} cannot give. "
            "Try another strategy, or --config=finetune."
        )
    return initial, later


def scoring_seed(config: Config, label_count: int) -> int:
    """For the augmentations of the query that follows this many labels."""
    return _seed(config, label_count, SCORING)


def pick(
    config: Config,
    strategy: str,
    budget: int,
    rows: np.ndarray,
    evidence: Mapping[str, np.ndarray],
    labels: Mapping[int, int],
    excluded: Sequence[int] = (),
) -> list[int]:
    """Chooses `budget` of the pool's `rows`.

    Args:
      config: The recipe.
      strategy: Its `initial` or its `strategy`.
      budget: How many to choose.
      rows: The pool rows to choose among, in order.
      evidence: What the strategy reads, for each of `rows`.
      labels: The class number of each pool row that has a label.
      excluded: Further pool rows that count as labelled, though their class is unknown.
    """
    is_labelled = np.isin(rows, list(labels))
    classes = np.full(len(rows), -1)
    classes[is_labelled] = [labels[row] for row in rows[is_labelled].tolist()]
    chosen = find_strategy(strategy)
    picks = select(
        # A strategy that needs no evidence reads only the length.
        evidence.get("embeddings") if evidence else rows,
        budget,
        strategy,
        labelled=is_labelled | np.isin(rows, excluded),
        probabilities=evidence.get("probabilities"),
        variances=evidence.get("variances"),
        temperature=config.temperature,
        seed=_seed(config, len(labels), PICKING),
        labels=classes,
        options=lookup.options_for(chosen.pick, config.options),
    )
    return rows[picks].tolist()


def _seed(config: Config, label_count: int, stream: int) -> int:
    return int(np.random.SeedSequence((config.seed, label_count, stream)).generate_state(1)[0])
