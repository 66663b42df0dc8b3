"""Restores, trains and saves a learner, and shows how it goes."""

import contextlib
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Self

import numpy as np
from etils import epath

from al_jax import parallel
from al_jax.data.images import Images
from al_jax.engine.curves import Curves
from al_jax.engine.saver import Saver, deferred_signals
from al_jax.learners.base import Learner
from al_jax.utils.progress import progress_bar


class Saving(NamedTuple):
    """When training is saved, apart from at its end."""

    every_seconds: float = 300
    on_signals: bool = False  # SIGTERM and Ctrl-C then raise `Interrupted`, after a save.

    def signals(self) -> contextlib.AbstractContextManager:
        return deferred_signals() if self.on_signals else contextlib.nullcontext()


class Training:
    """A learner with a folder of checkpoints, as a context manager.

    Pretraining, experiments and projects all go through it. Every process of a job makes the same
    calls.
    """

    def __init__(
        self,
        learner: Learner,
        checkpoints: epath.Path,
        curves: epath.Path,
        saving: Saving,
        record: Callable[[], dict] = dict,
    ) -> None:
        """`record` gives the caller's own state, as JSON, to be saved with the learner's."""
        self.learner, self._curves_folder = learner, curves
        self._saver = Saver(
            checkpoints, lambda: (learner.snapshot(), record()), saving.every_seconds
        )
        self._open = contextlib.ExitStack()
        self._curves: Curves | None = None
        self._bar: Any = None

    def __enter__(self) -> Self:
        self._open.enter_context(self._saver)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._open.__exit__(*exception)

    def restore(self, accepts: Callable[[dict], bool] = lambda record: True) -> dict | None:
        """Goes back to the last checkpoint, if it `accepts` its record, and returns that record."""
        saved = self._saver.restore()
        if saved is None or not accepts(saved["record"]):
            return None
        self.learner.restore(saved["arrays"])
        return saved["record"]

    def save(self, wait: bool = False) -> None:
        self._saver.save()
        if wait:
            self._saver.wait()

    def train(self, until: int, last_step: int | None = None) -> None:
        """Trains up to step `until`. The progress bar runs to `last_step`, if that is later."""
        learner = self.learner
        if self._bar is None and learner.step < until:
            bar = progress_bar(learner.config.method, last_step or until, "step", learner.step)
            self._bar = self._open.enter_context(bar)
        self._open_curves()
        for summary in learner.train(until):
            self.plot({f"train/{name}": value for name, value in summary.metrics.items()})
            self._bar.set_postfix(loss=summary.metrics["loss"], refresh=False)
            self._bar.update(summary.steps)
            self._saver.poll()

    def score(
        self, title: str, inputs: Images, needs: Collection[str], seed: int = 0
    ) -> dict[str, np.ndarray]:
        """As the learner's `score`, with a progress bar, and with a saved stop after a signal."""
        with progress_bar(title, len(inputs), "image", delay=2) as bar:

            def on_batch(count: int) -> None:
                bar.update(count)
                self._saver.poll(changed=False)

            return self.learner.score(inputs, needs, seed, on_batch)

    def plot(self, values: dict[str, float]) -> None:
        """Adds points to the TensorBoard curves, at the learner's step."""
        if self._curves:
            self._curves.plot(self.learner.step, values)

    def _open_curves(self) -> None:
        # TensorBoard is told where this training starts, so that it drops the points of lost work.
        if self._curves is None and parallel.is_leader():
            self._curves = Curves(self._curves_folder, self.learner.step)
            self._open.callback(self._curves.close)
