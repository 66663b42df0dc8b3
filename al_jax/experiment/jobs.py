"""Runs commands side by side, each on its own share of the machine."""

import logging
import os
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from al_jax.errors import Interrupted

log = logging.getLogger(__name__)
# Of a GPU's memory, for all the jobs on it. The rest is for their CUDA contexts.
SHARED_MEMORY_FRACTION = 0.8


class Slot(NamedTuple):
    """The share of the machine on which one job after another runs."""

    variables: dict[str, str]
    cores: list[int]  # Empty for all of them.


def slots(count: int, gpus: list[str]) -> list[Slot]:
    """Deals out the `gpus` in turn or, if there are none, the cores."""
    if not gpus:
        can_pin = count > 1 and hasattr(os, "sched_getaffinity")
        cores = sorted(os.sched_getaffinity(0)) if can_pin else []
        return [Slot({}, cores[number % max(len(cores), 1) :: count]) for number in range(count)]
    dealt = [gpus[number % len(gpus)] for number in range(count)]
    found = []
    for gpu in dealt:
        variables = {"CUDA_VISIBLE_DEVICES": gpu}
        # JAX takes three quarters of a card at once, and refuses two names for another share.
        if dealt.count(gpu) > 1 and "XLA_CLIENT_MEM_FRACTION" not in os.environ:
            fraction = SHARED_MEMORY_FRACTION / dealt.count(gpu)
            variables["XLA_PYTHON_CLIENT_MEM_FRACTION"] = f"{fraction:.3f}"
        found.append(Slot(variables, []))
    return found


class Runner:
    """Passes on each job's output under its name, and SIGTERM or Ctrl-C to every job."""

    def __init__(self, slots: list[Slot]) -> None:
        self._free: queue.SimpleQueue[Slot] = queue.SimpleQueue()
        for slot in slots:
            self._free.put(slot)
        self._lock = threading.RLock()
        self._running: list[subprocess.Popen] = []
        self._signal = 0

    def run(self, commands: dict[str, list[str]]) -> dict[str, str]:
        """Runs the named commands in order, and returns the reason for each that failed.

        Raises:
          Interrupted: A signal came, and the running jobs have ended.
        """
        before = {kind: signal.signal(kind, self._stop) for kind in (signal.SIGTERM, signal.SIGINT)}
        try:
            with ThreadPoolExecutor(self._free.qsize()) as pool:
                reasons = list(pool.map(self._in_free_slot, commands, commands.values()))
        finally:
            for kind, handler in before.items():
                signal.signal(kind, handler)
        if self._signal:
            raise Interrupted(self._signal)
        return {name: reason for name, reason in zip(commands, reasons, strict=True) if reason}

    def _stop(self, number: int, frame: Any) -> None:
        with self._lock:
            self._signal = number
            # Windows would kill them unsaved, and its console gives them Ctrl-C itself.
            if sys.platform != "win32":
                for process in self._running:
                    process.terminate()

    def _in_free_slot(self, name: str, command: list[str]) -> str | None:
        slot = self._free.get()
        try:
            process = self._start(command, slot)
            return self._follow(name, process) if process else None
        finally:
            self._free.put(slot)

    def _start(self, command: list[str], slot: Slot) -> subprocess.Popen | None:
        with self._lock:
            if self._signal:
                return None
            process = subprocess.Popen(
                command,
                env=os.environ | slot.variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
            self._running.append(process)
        # Threads inherit their cores as they start, so these are set before any has.
        if slot.cores:
            os.sched_setaffinity(process.pid, slot.cores)
        return process

    def _follow(self, name: str, process: subprocess.Popen) -> str | None:
        last_line = ""
        with process:
            assert process.stdout
            for line in filter(None, map(str.rstrip, process.stdout)):
                log.info("[%s] %s", name, line)
                last_line = line
        with self._lock:
            self._running.remove(process)
        if process.returncode < 0:
            return f"It was ended by {signal.Signals(-process.returncode).name}."
        if process.returncode:
            return last_line.removeprefix("al_jax: ") or f"It exited with {process.returncode}."
        return None
