"""What a run shows while it works: progress bars and TensorBoard curves."""

import contextlib
from collections.abc import Callable, Iterator

from etils import epath

from al_jax import parallel
from al_jax.experiment.curves import Curves
from al_jax.experiment.saver import Saver
from al_jax.learners.base import Learner
from al_jax.progress import progress_bar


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

    def __init__(self, learner: Learner, total: int, saver: Saver, curves: epath.Path) -> None:
        self._learner, self._saver = learner, saver
        self._bar = progress_bar(learner.config.method, total, "step", learner.step)
        self._bar.disable |= learner.config.is_frozen  # A fit has no steps to count.
        self._curves = Curves(curves, learner.step) if parallel.is_leader() else None

    def train(self, until: int) -> None:
        for burst in self._learner.train(until):
            self.plot({f"train/{name}": value for name, value in burst.metrics.items()})
            self._bar.set_postfix(loss=burst.metrics.get("loss"), refresh=False)
            self._bar.update(burst.steps)
            self._saver.poll()

    def plot(self, values: dict[str, float]) -> None:
        if self._curves:
            self._curves.plot(self._learner.step, values)

    def close(self) -> None:
        self._bar.close()
        if self._curves:
            self._curves.close()
