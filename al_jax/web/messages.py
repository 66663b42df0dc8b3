"""What the worker process tells the server, and what the server asks it. Images are pool rows."""

from typing import Any, Literal, NamedTuple

import numpy as np

from al_jax.project.pool import Pool


class Progress(NamedTuple):
    stage: str
    done: int
    total: int


class Notice(NamedTuple):
    text: str


class Failure(NamedTuple):
    """The worker has stopped."""

    text: str


class PoolListing(NamedTuple):
    pool: Pool  # Without its pixels or embeddings.


class SimilarityVectors(NamedTuple):
    vectors: np.ndarray


class Map(NamedTuple):
    places: np.ndarray  # Of the first rows, in the unit square.


class Predictions(NamedTuple):
    columns: np.ndarray  # Each row's likeliest class, as an index into the update's `classes`.
    confidences: np.ndarray
    # For each labelled row: the class that the other labels suggest, and its lead over the given.
    doubts: dict[int, tuple[str, float]]


class ModelUpdate(NamedTuple):
    """What the labels taught, as they stood at `version`."""

    version: tuple[int, int, int]
    queue: list[int]
    likeliest: dict[str, list[int]]  # A queue for each class.
    classes: list[str]
    accuracy: dict[str, Any]
    predictions: Predictions | None  # None until two classes have labels.

    def predicted_class(self, row: int) -> str | None:
        return self.classes[self.predictions.columns[row]] if self.predictions else None


class Question(NamedTuple):
    """For what is too costly to send with every update. The latest model answers."""

    number: int
    topic: Literal["heat_map", "typicality", "words"]
    about: Any = None  # The row of a heat map, or the words.


class Reply(NamedTuple):
    number: int
    value: np.ndarray | None
    error: str = ""


Message = Progress | Notice | Failure | PoolListing | SimilarityVectors | Map | ModelUpdate | Reply
