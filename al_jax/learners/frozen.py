"""What the learners over frozen embeddings share. They are fitted in closed form, on the host."""

import abc
import copy
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np
from scipy import special

from al_jax.config import Config, flatten
from al_jax.data.images import EMBEDDING, Images
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.learners.base import Learner, OnBatch, Predictor, Schedule, StepSummary
from al_jax.models.encoder import Encoder
from al_jax.parallel import Devices
from al_jax.utils.vectors import in_blocks, unit_rows

# By the start of their names, the settings that only matter to a network in training.
NETWORK_SETTINGS = (
    *("steps", "finetune_steps", "query_every", "augmentations", "batch_size", "unlabelled_ratio"),
    *("ema_decay", "norm_momentum", "eval_", "pixel_", "optimizer.", "augment.", "pretrain."),
    *("mixmatch.", "fixmatch.", "balance.", "contrast."),
)


class EmbeddingHead(Protocol):
    """Classifies embeddings."""

    @property
    def mean(self) -> np.ndarray:
        """[D]: what the embeddings are centred on."""

    def logits(self, points: np.ndarray) -> np.ndarray:
        """Of centred embeddings of unit length."""


def probabilities_of(parts: Sequence[tuple[EmbeddingHead, Images]]) -> np.ndarray:
    """The softmax of the heads' summed logits, each of its own vectors for the same images."""
    for head, vectors in parts:
        if vectors.shape[1:] != head.mean.shape or not len(vectors):
            raise UserError(
                f"The classifier takes embeddings of {len(head.mean)} values, "
                f"not of shape {vectors.shape[1:]}."
            )

    def logits(head: EmbeddingHead, vectors: np.ndarray) -> np.ndarray:
        # In float64, how the rows are batched leaves no trace in the float32 result.
        points = unit_rows(vectors.astype(np.float64) - head.mean)
        if not np.isfinite(points).all():
            raise UserError("The embeddings hold NaN or infinite values.")
        return head.logits(points)

    def of_block(rows: slice) -> np.ndarray:
        total = sum(logits(head, vectors[rows]) for head, vectors in parts)
        return special.softmax(total, axis=1).astype(np.float32)

    return in_blocks(of_block, len(parts[0][1]))


class HeadPredictor:
    def __init__(self, head: EmbeddingHead) -> None:
        self._head = head

    def probabilities(self, inputs: Images) -> np.ndarray:
        return probabilities_of([(self._head, inputs.field(EMBEDDING))])

    def features(self, inputs: Images) -> np.ndarray:
        return inputs.field(EMBEDDING)[:]

    def probabilities_and_features(self, inputs: Images) -> tuple[np.ndarray, np.ndarray]:
        return self.probabilities(inputs), self.features(inputs)


class FrozenLearner(Learner):
    """A subclass fits its weights, and makes a predictor of them."""

    gives = frozenset({"embeddings", "probabilities"})
    gives_before_labels = frozenset({"embeddings"})
    is_deterministic = True
    needs_checkpoints = False

    def __init__(self, config: Config, pool: Images, classes: int, planned_steps: int = 0) -> None:
        super().__init__(config, pool, classes, planned_steps)
        self._fitted: dict | None = None
        self._unlearnt: tuple[np.ndarray, np.ndarray] | None = None

    @property
    @abc.abstractmethod
    def mean(self) -> np.ndarray:
        """[D]: what the pool's embeddings are centred on."""

    @property
    @abc.abstractmethod
    def points(self) -> np.ndarray:
        """[N, D]: the pool's embeddings, centred and of unit length."""

    @abc.abstractmethod
    def fitted(self, rows: np.ndarray, labels: np.ndarray) -> dict:
        """The `weights`, from labels for these pool rows. Some classes may have none."""

    def embeddings_for_strategies(self) -> np.ndarray:
        return self.points

    @classmethod
    def default_settings(cls, config: Config) -> dict[str, Any]:
        return {}

    @classmethod
    def unused_settings(cls, config: Config) -> list[str]:
        return [name for name in flatten(config) if name.startswith(NETWORK_SETTINGS)]

    @classmethod
    def schedule(cls, config: Config) -> Schedule:
        return Schedule(0, 0, 0)

    @classmethod
    def encoder(cls, config: Config, variables: dict | None = None) -> Encoder:
        return Encoder(config, variables)

    @classmethod
    def check(cls, config: Config, pixel_format: PixelFormat) -> None:
        cls.encoder(config).weights_file()

    def for_classes(self, classes: int) -> Self:
        other = copy.copy(self)
        other.classes, other._fitted = classes, None
        return other

    def initialise(self, backbone: dict | None = None) -> None:
        self._fitted = None

    def snapshot(self) -> dict:
        # Orbax saves no empty tree.
        return self.weights() if self._fitted else {"is_fitted": np.array(False)}

    def restore(self, arrays: dict) -> None:
        self._fitted = arrays if "head" in arrays else None

    def weights(self) -> dict:
        if self._fitted is None:
            raise RuntimeError("The learner has not been trained.")
        return self._fitted

    def own_predictor(self) -> Predictor:
        return self.predictor(self.config, self.classes, self._fitted or self.weights(), Devices(1))

    def probabilities(self, inputs: Images) -> np.ndarray:
        return self.own_predictor().probabilities(inputs)

    def features(self, inputs: Images) -> np.ndarray:
        return inputs.field(EMBEDDING)[:]

    def set_labels(self, rows: np.ndarray, labels: np.ndarray) -> None:
        self._unlearnt = rows, labels

    def train(self, until: int) -> Iterator[StepSummary]:
        if self._unlearnt:
            self._fitted, self._unlearnt = self.fitted(*self._unlearnt), None
        yield from ()

    def score(
        self, inputs: Images, needs: Collection[str], seed: int = 0, on_batch: OnBatch = int
    ) -> dict[str, np.ndarray]:
        evidence = {}
        if "embeddings" in needs:
            if inputs is not self.pool:
                raise ValueError("Only the pool has embeddings for strategies.")
            evidence["embeddings"] = self.embeddings_for_strategies()
        if "probabilities" in needs:
            evidence["probabilities"] = self.probabilities(inputs)
        on_batch(len(inputs))
        return evidence

    def similarity_vectors(self, inputs: Images) -> np.ndarray:
        return self.points if inputs is self.pool else unit_rows(self.features(inputs) - self.mean)
