"""What the learners over frozen embeddings share. They are fitted in closed form, on the host."""

import abc
import copy
from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from scipy import special

from al_jax.config import Config, flatten
from al_jax.data.images import Images
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.learners.base import Learner, OnBatch, Predictor, Schedule, StepSummary
from al_jax.models.encoder import Encoder
from al_jax.parallel import Devices
from al_jax.utils.vectors import centre, in_blocks, unit_rows

# By the start of their names, the settings that only matter to a network in training.
NETWORK_SETTINGS = (
    *("steps", "finetune_steps", "query_every", "augmentations", "batch_size", "unlabelled_ratio"),
    *("ema_decay", "norm_momentum", "eval_", "pixel_", "optimizer.", "augment.", "pretrain."),
    *("mixmatch.", "fixmatch.", "balance.", "contrast."),
)


class EmbeddingHead(Protocol):
    """A named tuple of arrays that classifies embeddings."""

    @property
    def mean(self) -> np.ndarray:
        """[D]: what the embeddings are centred on."""

    def logits(self, points: np.ndarray) -> np.ndarray:
        """Of centred embeddings of unit length."""

    def _asdict(self) -> dict[str, Any]: ...


class HeadPredictor:
    def __init__(self, head: EmbeddingHead) -> None:
        self.head = head

    def probabilities(self, inputs: Images) -> np.ndarray:
        mean = self.head.mean
        if inputs.shape[1:] != mean.shape or not len(inputs):
            raise UserError(
                f"The classifier takes embeddings of {len(mean)} values, "
                f"not of shape {inputs.shape[1:]}."
            )

        def of_block(rows: slice) -> np.ndarray:
            # In float64, how the rows are batched leaves no trace in the float32 result.
            points = unit_rows(inputs[rows].astype(np.float64) - mean)
            if not np.isfinite(points).all():
                raise UserError("The embeddings hold NaN or infinite values.")
            return special.softmax(self.head.logits(points), axis=1).astype(np.float32)

        return in_blocks(of_block, len(inputs))

    def features(self, inputs: Images) -> np.ndarray:
        return inputs[:]


class FrozenLearner(Learner):
    """A subclass names its kind of head, and fits one."""

    gives = frozenset({"embeddings", "probabilities"})
    gives_before_labels = frozenset({"embeddings"})
    is_deterministic = True
    needs_checkpoints = False
    head_type: ClassVar[Callable[..., EmbeddingHead]]

    def __init__(self, config: Config, pool: Images, classes: int, planned_steps: int = 0) -> None:
        super().__init__(config, pool, classes, planned_steps)
        embeddings = pool[:]
        self.mean = centre(embeddings)
        self.points = unit_rows(embeddings - self.mean)
        self._head: EmbeddingHead | None = None
        self._unlearnt: tuple[np.ndarray, np.ndarray] | None = None

    @abc.abstractmethod
    def fitted_head(self, rows: np.ndarray, labels: np.ndarray) -> EmbeddingHead:
        """From labels for these rows of `points`. Some classes may have none."""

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

    @classmethod
    def predictor(cls, config: Config, classes: int, weights: dict, devices: Devices) -> Predictor:
        return HeadPredictor(cls.head_type(**weights["head"]))

    def for_classes(self, classes: int) -> Self:
        other = copy.copy(self)
        other.classes, other._head = classes, None
        return other

    def initialise(self, backbone: dict | None = None) -> None:
        self._head = None

    def snapshot(self) -> dict:
        # Orbax saves no empty tree.
        return self.weights() if self._head else {"is_fitted": np.array(False)}

    def restore(self, arrays: dict) -> None:
        self._head = type(self).head_type(**arrays["head"]) if "head" in arrays else None

    def weights(self) -> dict:
        return {"head": self.head._asdict()}

    @property
    def head(self) -> EmbeddingHead:
        if self._head is None:
            raise RuntimeError("The learner has not been trained.")
        return self._head

    def set_labels(self, rows: np.ndarray, labels: np.ndarray) -> None:
        self._unlearnt = rows, labels

    def train(self, until: int) -> Iterator[StepSummary]:
        if self._unlearnt:
            self._head, self._unlearnt = self.fitted_head(*self._unlearnt), None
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
            evidence["probabilities"] = HeadPredictor(self.head).probabilities(inputs)
        on_batch(len(inputs))
        return evidence

    def similarity_vectors(self, inputs: Images) -> np.ndarray:
        return self.points if inputs is self.pool else unit_rows(inputs[:] - self.mean)
