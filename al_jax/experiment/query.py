"""A config's strategies, as an experiment and a person's project both call them."""

from collections.abc import Mapping, Sequence

import numpy as np

from al_jax.config import Config
from al_jax.errors import UserError
from al_jax.selection import find_strategy, select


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


def scoring_seed(config: Config, labels: int) -> int:
    """For the augmentations of the query that follows this many labels."""
    return _seed(config, labels, 1)


def pick(
    config: Config,
    strategy: str,
    budget: int,
    rows: np.ndarray,
    evidence: Mapping[str, np.ndarray],
    answered: Sequence[int],
    labels: int,
) -> list[int]:
    """`budget` of the pool's `rows`, of which `evidence` speaks, after this many `labels`."""
    picks = select(
        # A strategy that needs no evidence reads only the length.
        evidence.get("embeddings") if evidence else rows,
        budget,
        strategy,
        np.flatnonzero(np.isin(rows, answered)),
        evidence.get("probabilities"),
        evidence.get("variances"),
        config.temperature,
        _seed(config, labels, 2),
    )
    return rows[picks].tolist()


def _seed(config: Config, labels: int, stream: int) -> int:
    return int(np.random.SeedSequence((config.seed, labels, stream)).generate_state(1)[0])
