"""Settings of the whole process, which the command makes and the Python API leaves alone."""

import logging
import os
import sys
import threading
from typing import Any

import jax
from tqdm import tqdm

from al_jax import parallel
from al_jax.files import cache_folder


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def set_up() -> None:
    if not jax.distributed.is_initialized():
        parallel.tune_cpu()
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    _quieten_abandoned_reads()
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed process would leak.
    log = logging.getLogger("al_jax")
    log.handlers, log.propagate = [_AboveProgressBars()], False
    log.setLevel(logging.INFO if parallel.is_leader() else logging.ERROR)


def _quieten_abandoned_reads() -> None:
    """When one array of a checkpoint fails, Orbax leaves the others to fail with tracebacks."""

    def report(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = report
    logging.getLogger("asyncio").disabled = True
