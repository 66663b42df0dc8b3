"""Progress bars, for a terminal, a log file or the labelling page."""

import sys
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from al_jax import parallel

# Each hears the label, count and total of every bar as it advances.
listeners: list[Callable[[str, int, int], None]] = []


class _Bar(tqdm):
    def update(self, n: float | None = 1) -> bool | None:
        drawn = super().update(n)
        for listener in listeners:
            listener(self.desc, self.n, self.total)
        return drawn


class _LoggedBar(_Bar):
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
        return _Bar(**common, dynamic_ncols=True, delay=delay)
    return _LoggedBar(**common, mininterval=30, maxinterval=60, ncols=0)
