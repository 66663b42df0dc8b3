"""What experiments and projects may ask of a learner, whichever kind it is."""

import abc
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from al_jax.config import Config
from al_jax.data.images import Images
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.models.encoder import Encoder
from al_jax.parallel import Devices

# Hears how many more images have been scored.
OnBatch = Callable[[int], object]


class Schedule(NamedTuple):
    """The gradient steps of the first round, of each later one, and between two queries."""

    steps: int
    finetune_steps: int
    query_every: int


class StepSummary(NamedTuple):
    """Of the steps since the last summary."""

    steps: int
    metrics: dict[str, float]  # Their means.


class Predictor(Protocol):
    """A learner's `weights`, ready to classify with no pool."""

    def probabilities(self, inputs: Images) -> np.ndarray:
        """[N, C]. A row does not depend on the others."""

    def features(self, inputs: Images) -> np.ndarray:
        """[N, D]: what the last layer reads."""

    def probabilities_and_features(self, inputs: Images) -> tuple[np.ndarray, np.ndarray]:
        """Both in one pass."""


class Learner(abc.ABC):
    """Learns to classify a pool from labels for some of its rows, and never sees any other label.

    Its life is `initialise` or `restore`, and then any series of `set_labels`, `train` and `score`.
    Its inputs are pixels or, if it has an `encoder`, that encoder's embeddings of them.
    """

    # The evidence that `score` can give to a strategy, and the part that needs no training.
    gives: ClassVar[frozenset[str]]
    gives_before_labels: ClassVar[frozenset[str]]
    # Whether the same labels always teach the same, whatever the seed.
    is_deterministic: ClassVar[bool]
    # Whether learning takes so long that a project should save it and go on from there.
    needs_checkpoints: ClassVar[bool]
    # Whether it can use further views in its inputs: SigLIP's, or the user's own embeddings.
    takes_views: ClassVar[bool] = False

    def __init__(self, config: Config, pool: Images, classes: int, planned_steps: int = 0) -> None:
        """`config` is resolved. `planned_steps` is the length of any learning-rate schedule."""
        self.config, self.pool, self.classes = config, pool, classes
        self.planned_steps = planned_steps
        self.step = 0  # Gradient steps so far.

    # What follows from a config alone.

    @classmethod
    @abc.abstractmethod
    def default_settings(cls, config: Config) -> dict[str, Any]:
        """The method's values for settings that the config leaves at None."""

    @classmethod
    @abc.abstractmethod
    def unused_settings(cls, config: Config) -> list[str]:
        """The settings that have no effect under this config's method."""

    @classmethod
    @abc.abstractmethod
    def schedule(cls, config: Config) -> Schedule:
        """All zeros for a learner that is fitted in closed form."""

    @classmethod
    @abc.abstractmethod
    def encoder(cls, config: Config, variables: dict | None = None) -> Encoder | None:
        """What turns images into this learner's inputs, or None if it takes pixels."""

    @classmethod
    @abc.abstractmethod
    def check(cls, config: Config, pixel_format: PixelFormat) -> None:
        """Refuses, without computing, a config that cannot learn from such images."""

    @classmethod
    @abc.abstractmethod
    def predictor(cls, config: Config, classes: int, weights: dict, devices: Devices) -> Predictor:
        """For what `weights` gave."""

    # State.

    def for_classes(self, classes: int) -> Self:
        """A fresh learner on the same pool, which may reuse work that needed no label."""
        return type(self)(self.config, self.pool, classes, self.planned_steps)

    @abc.abstractmethod
    def initialise(self, backbone: dict | None = None) -> None:
        """Starts afresh, or from a pretrained `backbone`."""

    @abc.abstractmethod
    def snapshot(self) -> dict:
        """All that `restore` needs to go on, as nested dicts of NumPy arrays."""

    @abc.abstractmethod
    def restore(self, arrays: dict) -> None:
        """Goes back to a `snapshot`. The labels must be set again."""

    @abc.abstractmethod
    def weights(self) -> dict:
        """The smaller part of the state that a `predictor` needs."""

    # Learning.

    @abc.abstractmethod
    def set_labels(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Replaces the labelled set with these pool rows and class numbers."""

    def set_class_names(self, names: Sequence[str]) -> None:  # noqa: B027
        """A learner whose pool has SigLIP's view can learn from these as well, or alone."""

    @abc.abstractmethod
    def train(self, until: int) -> Iterator[StepSummary]:
        """Learns from the labels, up to step `until` of its `schedule`.

        It yields about twice a second, and can be saved at any yield. A learner that is fitted in
        closed form takes no steps, and yields nothing.
        """

    def fit(self, until: int = 0) -> None:
        """As `train`, with no one watching."""
        for _ in self.train(until):
            pass

    # Results.

    @abc.abstractmethod
    def score(
        self, inputs: Images, needs: Collection[str], seed: int = 0, on_batch: OnBatch = int
    ) -> dict[str, np.ndarray]:
        """An array with a row for each input, for each kind of evidence in `needs`.

        `seed` sets the augmentations behind "variances".
        """

    def features(self, inputs: Images) -> np.ndarray:
        """As its predictor's."""
        return self.score(inputs, {"embeddings"})["embeddings"]

    def view_weights(self) -> dict[str, float]:
        """How much each view counts, if there are any."""
        return {}

    def heat_map(self, row: int, predicted: np.ndarray | None) -> np.ndarray | None:
        """A square from 0 to 1 that shows where a pool image's evidence lies, if that is known.

        `predicted` is the class of every pool row, once there is a classifier.
        """
        return None

    def similarity_vectors(self, inputs: Images) -> np.ndarray:
        """Unit vectors whose inner products say how alike two images are, with no training.

        Only a learner with "embeddings" in `gives_before_labels` has them.
        """
        raise UserError("With this config, the example must be one of the data's own images.")

    def held_out_probabilities(self, rows: np.ndarray) -> np.ndarray:
        """For the labelled `rows`: as far as possible, each without the help of its own label."""
        return self.score(self.pool.take(rows), {"probabilities"})["probabilities"]

    def recent_guesses(self) -> tuple[np.ndarray, np.ndarray]:
        """Pool rows that the last steps have predicted anyway, and those probabilities."""
        return np.empty(0, np.int32), np.empty(0, np.float32)

    def pseudo_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Pool rows that the last steps predicted, and the class that each taught, or -1."""
        return np.empty(0, np.int32), np.empty(0, np.int32)
