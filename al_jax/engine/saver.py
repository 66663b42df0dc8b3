"""Decides when to save, and turns SIGTERM and Ctrl-C into a saved stop on every host."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any

from etils import epath

from al_jax import parallel
from al_jax.errors import Interrupted

# The one before the newest stands in for it if it is damaged.
KEPT = 2
_received: list[int] = []


@contextlib.contextmanager
def deferred_signals() -> Iterator[None]:
    """Leaves signals for `Saver.poll` to act on. A second Ctrl-C ends the process at once."""

    def receive(number: int, frame: Any) -> None:
        _received.append(number)
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    before = {number: signal.signal(number, receive) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield
    finally:
        _received.clear()
        for number, handler in before.items():
            signal.signal(number, handler)


class Saver:
    """Every process makes the same calls, and the leader does the reading and writing."""

    def __init__(
        self, folder: epath.Path, snapshot: Callable[[], tuple[dict, dict]], seconds: float
    ) -> None:
        """`snapshot` gives the arrays and the record to save, which happens every `seconds`."""
        self._snapshot, self._seconds = snapshot, seconds
        self._last_save = time.monotonic()
        if parallel.is_leader():
            from al_jax.engine.checkpoint import Checkpoints  # Orbax takes a second to import.

            self._checkpoints = Checkpoints(folder, keep=KEPT)

    def restore(self) -> dict[str, Any] | None:
        return parallel.from_leader(lambda: self._checkpoints.restore_latest())

    def save(self) -> None:
        parallel.from_leader(lambda: self._checkpoints.save(*self._snapshot()))
        self._last_save = time.monotonic()

    def wait(self) -> None:
        parallel.from_leader(lambda: self._checkpoints.wait())

    def poll(self, changed: bool = True) -> None:
        """Saves if it is time and the state has `changed`; saves and stops after a signal."""
        due = changed and time.monotonic() - self._last_save >= self._seconds
        number, save = parallel.host_max(max(_received, default=0), due)
        if number or save:
            self.save()
        if number:
            self.wait()
            raise Interrupted(int(number))

    def __enter__(self) -> "Saver":
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        # Even after an error, the save under way holds a good state.
        if parallel.is_leader():
            with contextlib.suppress(*([Exception] if kind else [])):
                self._checkpoints.wait()
