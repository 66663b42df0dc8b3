"""A network trained on an objective: its state, and the one training loop."""

import functools
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import serialization

from al_jax import parallel
from al_jax.config import Config, flatten
from al_jax.data.images import Images
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.learners.base import Learner, OnBatch, Schedule, StepSummary
from al_jax.learners.network.feed import Feed, open_feed
from al_jax.learners.network.inference import Scorer
from al_jax.learners.network.optimizer import build_optimizer
from al_jax.learners.network.predictor import NetworkPredictor
from al_jax.learners.network.state import LabelledSet, PseudoLabels, Recent, TrainState
from al_jax.learners.network.step import TrainStep
from al_jax.models import build_network, check_network, with_pretrained_backbone
from al_jax.models.network import Variables
from al_jax.objectives import METHODS, Phase, find_method, heads, phases
from al_jax.objectives.fixmatch import FixMatch
from al_jax.objectives.freematch import FreeMatch
from al_jax.objectives.mixmatch import MixMatch

# The host looks at the loss, the clock and signals about this often.
SUMMARY_SECONDS = 0.5
# Enough to grade them to about one point.
PSEUDO_LABELS_KEPT = 2048


class NetworkLearner(Learner):
    """Creating one checks its resolved config; `initialise` or `restore` then gives it state."""

    gives = frozenset({"embeddings", "probabilities", "variances"})
    gives_before_labels = frozenset()
    is_deterministic = False
    needs_checkpoints = True
    state: TrainState

    def __init__(
        self,
        config: Config,
        pool: Images,
        classes: int,
        planned_steps: int = 0,
        devices: parallel.Devices | None = None,
    ) -> None:
        super().__init__(config, pool, classes, planned_steps)
        self.devices = devices = devices or parallel.devices_for(config.model, config.batch_size)
        if config.batch_size % devices.count:
            raise UserError(
                f"{devices.count} devices cannot share a batch of {config.batch_size} images. "
                f"Make batch_size and pretrain.batch_size multiples of {devices.count}."
            )
        self.phases = phases(config, classes, devices)
        self.network = build_network(config, heads(self.phases), devices)
        check_network(config, self.network, pool.shape[1:])
        self.scorer = Scorer(self.network, config, devices)
        self._optimizer = build_optimizer(config.optimizer, planned_steps)
        self._seeds = np.random.SeedSequence(config.seed).generate_state(4)
        # XLA's CPU code is many times slower inside a loop.
        self._looped = parallel.on_accelerator()
        self._compiled: dict[int, tuple[TrainStep, Callable]] = {}
        self._steps_per_summary = 1
        self._labelled: LabelledSet | None = None

    @classmethod
    def default_settings(cls, config: Config) -> dict[str, Any]:
        return find_method(config.method).defaults

    @classmethod
    def unused_settings(cls, config: Config) -> list[str]:
        sections = ["graph.", "text."]
        # A user's objective may read either of the other two.
        if config.method in METHODS:
            objective = METHODS[config.method].objective
            if objective is not MixMatch:
                sections.append("mixmatch.")
            if objective not in (FixMatch, FreeMatch):
                sections.append("fixmatch.")
        return [name for name in flatten(config) if name.startswith(tuple(sections))]

    @classmethod
    def schedule(cls, config: Config) -> Schedule:
        return Schedule(config.steps, config.finetune_steps, config.query_every)

    @classmethod
    def encoder(cls, config: Config, variables: dict | None = None) -> None:
        return None

    @classmethod
    def check(cls, config: Config, pixel_format: PixelFormat) -> None:
        shape = (0, pixel_format.side, pixel_format.side, pixel_format.channels)
        cls(config, Images.of(np.empty(shape, np.uint8)), classes=2)

    @classmethod
    def predictor(
        cls, config: Config, classes: int, weights: dict, devices: parallel.Devices
    ) -> NetworkPredictor:
        return NetworkPredictor(config, classes, weights, devices)

    def initialise(self, backbone: Variables | None = None) -> None:
        """`backbone` holds the backbone's part of each collection, and replaces any `weights`."""
        variables = jax.jit(self._initial_variables)(self._seeds[3])
        if backbone:
            for collection, arrays in backbone.items():
                variables[collection]["backbone"] = arrays
        elif self.config.weights:
            variables = with_pretrained_backbone(self.config, variables)
        params = variables["params"]
        if (backbone or self.config.weights) and "logits" in params:
            # A random classifier's first gradients would only damage the pretrained features.
            params["logits"] = jax.tree.map(jnp.zeros_like, params["logits"])
        self._adopt(jax.device_get(jax.jit(self._initial_state)(variables, self._seeds[:3])))

    def restore(self, arrays: dict) -> None:
        variables = jax.eval_shape(self._initial_variables, self._seeds[3])
        template = jax.eval_shape(self._initial_state, variables, self._seeds[:3])
        # Work directories of format 1 kept neither of these, and those of format 2 no shares.
        absent = {
            "pseudo_labels": serialization.to_state_dict(self._no_pseudo_labels()),
            "predicted_shares": self._even_shares(),
        }
        self._adopt(serialization.from_state_dict(template, absent | arrays))

    def snapshot(self) -> dict:
        """The state as nested dicts of NumPy arrays, for `restore`."""
        arrays = jax.tree.map(np.array, jax.device_get(serialization.to_state_dict(self.state)))
        self._require_finite(*jax.tree.leaves(arrays))
        return arrays

    def weights(self) -> Variables:
        arrays = jax.device_get(self.state.evaluation_variables)
        self._require_finite(*jax.tree.leaves(arrays))
        return arrays

    def set_labels(self, rows: np.ndarray, labels: np.ndarray) -> None:
        most = max(sum(self.config.budgets), len(rows))
        capacity = min(1 << (most - 1).bit_length(), len(self.pool))
        images = np.zeros((capacity, *self.pool.shape[1:]), np.uint8)
        images[: len(rows)] = self.pool[rows]
        padding = (0, capacity - len(rows))
        arrays = {
            "images": images,
            "labels": np.pad(labels, padding).astype(np.int32),
            "size": np.uint32(len(rows)),
            "class_counts": np.bincount(labels, minlength=self.classes).astype(np.uint32),
            "rows_by_class": np.pad(np.argsort(labels, kind="stable"), padding).astype(np.int32),
        }
        self._labelled = LabelledSet(**self.devices.replicate(arrays))

    def train(self, until: int) -> Iterator[StepSummary]:
        """Trains up to step `until`. Where the summaries fall has no effect on the result."""
        while self.step < until:
            phase = [phase for phase in self.phases if phase.first_step <= self.step][-1]
            later = [phase.first_step for phase in self.phases if phase.first_step > self.step]
            steps = min(self.step + self._steps_per_summary, until, *later) - self.step
            began = time.perf_counter()
            metrics = self._advance(phase, steps)
            self._require_finite(metrics["loss"])
            (seconds,) = parallel.host_max(time.perf_counter() - began)
            self._steps_per_summary = max(1, int(steps * SUMMARY_SECONDS / seconds))
            yield StepSummary(steps, metrics)

    def score(
        self, inputs: Images, needs: Collection[str], seed: int = 0, on_batch: OnBatch = int
    ) -> dict[str, np.ndarray]:
        variables = self.state.evaluation_variables
        return self.scorer.score(variables, inputs, frozenset(needs), seed, on_batch)

    def recent_guesses(self) -> tuple[np.ndarray, np.ndarray]:
        """The pool rows that the last `query_every` steps guessed at, and the latest guesses."""
        if self.state.recent is None:
            return np.empty(0, np.int32), np.empty(0, np.float32)
        rows, probabilities = jax.device_get(self.state.recent)
        newest_first = (self.step - 1 - np.arange(len(rows))) % len(rows)
        rows, latest = np.unique(rows[newest_first], return_index=True)
        probabilities = probabilities[newest_first].reshape(-1, probabilities.shape[-1])[latest]
        return rows[rows >= 0], probabilities[rows >= 0]

    def pseudo_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The pool rows that the last steps guessed at, and the class taught for each, or -1."""
        ring = self.state.pseudo_labels
        rows, labels = jax.device_get(ring) if ring else np.empty((2, 0), np.int32)
        return rows[rows >= 0], labels[rows >= 0]

    @functools.cached_property
    def _feed(self) -> Feed:
        size = max(phase.objective.unlabelled_size for phase in self.phases)
        return open_feed(self.pool, self.devices, self._seeds[1], size)

    def _advance(self, phase: Phase, steps: int) -> dict[str, float]:
        if phase.first_step not in self._compiled:
            step = TrainStep(
                self.network, phase.objective, self._optimizer, self._feed, len(self.pool)
            )
            self._compiled[phase.first_step] = step, step.compile(self._looped)
        step, advance = self._compiled[phase.first_step]
        totals = self.devices.replicate(np.zeros(len(step.metrics), np.float32))
        end = self.step + steps
        while self.step < end:
            fetched, serves = self._feed.fetch(self.step)
            count = int(min(end - self.step, serves) if self._looped else 1)
            on_device = self.devices.replicate(np.int32(count))
            self.state, totals = advance(self.state, totals, self._labelled, fetched, on_device)
            self.step += count
        return dict(zip(step.metrics, (jax.device_get(totals) / steps).tolist(), strict=True))

    def _initial_variables(self, seed: jax.Array) -> Variables:
        images = jnp.zeros((1, *self.pool.shape[1:]))
        return dict(self.network.init(jax.random.key(seed), images, train=False))

    def _initial_state(self, variables: Variables, seeds: jax.Array) -> TrainState:
        objective, params = self.phases[-1].objective, variables["params"]
        recent = None
        if self.config.query_every and objective.makes_guesses:
            window = min(self.config.query_every, self.config.finetune_steps)
            shape = (window, objective.unlabelled_size)
            recent = Recent(jnp.full(shape, -1), jnp.zeros((*shape, objective.classes)))
        return TrainState(
            step=jnp.int32(0),
            seeds=seeds,
            variables=variables,
            averaged_params=params,
            optimizer=self._optimizer.init(params),
            objective=objective.initial_state(params),
            recent=recent,
            pseudo_labels=self._no_pseudo_labels(),
            predicted_shares=self._even_shares(),
        )

    def _even_shares(self) -> jax.Array | None:
        if not (self.config.balance.alignment and self.phases[-1].objective.makes_guesses):
            return None
        return jnp.full(self.classes, 1 / self.classes, jnp.float32)

    def _no_pseudo_labels(self) -> PseudoLabels | None:
        objective = self.phases[-1].objective
        if not objective.makes_guesses:
            return None
        size = objective.unlabelled_size
        window = min(-(-PSEUDO_LABELS_KEPT // size), self.config.eval_every)
        return PseudoLabels(*jnp.full((2, window, size), -1, jnp.int32))

    def _adopt(self, state: TrainState) -> None:
        # Each leaf needs a buffer of its own to be donated.
        self.state = self.devices.replicate(jax.tree.map(np.array, state))
        self.step = int(state.step)

    def _require_finite(self, *values: Any) -> None:
        if not all(np.isfinite(value).all() for value in values):
            raise UserError(
                f"Training diverged by step {self.step}: the loss or the weights are NaN or "
                "infinite. The last good checkpoint is kept. Try a lower learning rate."
            )
