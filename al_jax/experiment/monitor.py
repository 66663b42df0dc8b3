"""What a run shows while it works: progress bars and TensorBoard curves."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from etils import epath
from tqdm import tqdm

from al_jax import parallel
from al_jax.experiment.curves import Curves
from al_jax.experiment.saver import Saver
from al_jax.learners.network import NetworkLearner


class _LoggedBar(tqdm):
    """Writes whole lines, since a log file cannot redraw one."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None and self.n > self.initial:
            print(self, file=sys.stderr)
        return False

    def clear(self, nolock: bool = False) -> None:
        pass


def progress_bar(label: str, total: int, unit: str, done: int = 0, delay: float = 0) -> tqdm:
    """A bar with the time left, which appears after `delay` seconds."""
    common: dict[str, Any] = {"desc": label, "total": total, "unit": unit, "initial": done}
    common |= {"leave": False, "miniters": 1, "disable": not parallel.is_leader()}
    if sys.stderr.isatty():
        return tqdm(**common, dynamic_ncols=True, delay=delay)
    return _LoggedBar(**common, mininterval=30, maxinterval=60, ncols=0)


@contextlib.contextmanager
def scoring(label: str, total: int, saver: Saver) -> Iterator[Callable[[int], None]]:
    """A callback for each scored batch, so that a long pass shows progress and can be stopped."""
    with progress_bar(label, total, "image", delay=2) as bar:

        def on_batch(count: int) -> None:
            bar.update(count)
            saver.poll(changed=False)

        yield on_batch


class Monitor:
    """Watches one learner on its way to step `total`."""

    def __init__(
        self, learner: NetworkLearner, total: int, saver: Saver, curves: epath.Path
    ) -> None:
        self._learner, self._saver = learner, saver
        self._bar = progress_bar(learner.config.method, total, "step", learner.step)
        self._curves = Curves(curves, learner.step) if parallel.is_leader() else None

    def train(self, until: int) -> None:
        for burst in self._learner.train(until):
            self.plot({f"train/{name}": value for name, value in burst.metrics.items()})
            self._bar.set_postfix(loss=burst.metrics["loss"], refresh=False)
            self._bar.update(burst.steps)
            self._saver.poll()

    def plot(self, values: dict[str, float]) -> None:
        if self._curves:
            self._curves.plot(self._learner.step, values)

    def close(self) -> None:
        self._bar.close()
        if self._curves:
            self._curves.close()
