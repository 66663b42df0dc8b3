"""What a strategy is given, and how it says what it needs."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from al_jax.errors import unknown

EVIDENCE = ("embeddings", "probabilities", "variances")


@dataclasses.dataclass(frozen=True)
class Query:
    """The pool, in shuffled order. Evidence that the strategy did not ask for is empty."""

    budget: int
    labelled: np.ndarray  # bool [N]
    temperature: float
    rng: np.random.Generator
    embeddings: np.ndarray  # float32 [N, D]
    probabilities: np.ndarray  # float32 [N, C]
    variances: np.ndarray  # float32 [N], summed over the classes
    labels: np.ndarray  # int [N]: the class number of each labelled row where known, or else -1

    def top_two(self) -> np.ndarray:
        """[2, N]: the second largest probability of each row, and the largest."""
        return np.partition(self.probabilities, -2, axis=1)[:, -2:].T

    def highest(self, scores: np.ndarray) -> np.ndarray:
        """The `budget` unlabelled rows with the highest scores, best first."""
        rows = np.flatnonzero(~self.labelled)
        return rows[np.argsort(-scores[rows], kind="stable")[: self.budget]]


@dataclasses.dataclass(frozen=True)
class Strategy:
    """What `@strategy` makes of a function."""

    pick: Callable[..., np.ndarray]
    needs: frozenset[str]
    reads: frozenset[str]  # What it needs, and what it uses if it is to be had.


def strategy(
    *needs: str, optional: Sequence[str] = ()
) -> Callable[[Callable[..., np.ndarray]], Strategy]:
    """Marks a function from a Query to row indices as a strategy that reads `needs`.

    Any further argument of the function needs a default, and is a setting, `options.NAME`.

    Args:
      needs: Any of "embeddings", "probabilities" and "variances". Only these are computed.
      optional: Evidence that is given if there is any. It is empty in a cold start.

    Example:
      >>> @strategy("probabilities")
      ... def least_confident(query):
      ...     return query.highest(-query.probabilities.max(axis=1))
    """
    for name in (*needs, *optional):
        if name not in EVIDENCE:
            raise unknown("evidence", str(name), EVIDENCE)
    return lambda pick: Strategy(pick, frozenset(needs), frozenset([*needs, *optional]))
