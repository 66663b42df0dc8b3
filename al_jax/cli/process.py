"""Settings of the whole process, which the command makes and the Python API leaves alone."""

import logging
import os
import sys
import threading
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from al_jax import parallel
from al_jax.data import image_files
from al_jax.utils.cache import cache_folder


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def set_up(accelerator: bool = True) -> None:
    """Call this before JAX starts. Without `accelerator`, any is left free for other processes."""
    if not accelerator:
        jax.config.update("jax_platforms", "cpu")
    if not jax.distributed.is_initialized():
        parallel.tune_cpu()
    _cache_compiled_code()
    # Unlike `python -m`, a console script does not search the current folder for imports.
    sys.path.append(str(Path.cwd()))
    # TensorFlow, which preparing a TFDS set installs, would otherwise take over gs:// paths.
    os.environ.setdefault("EPATH_USE_TF", "0")
    _quieten_abandoned_reads()
    image_files.take_over_libraries()
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a killed process would leak.
    # JAX warns as it starts if it has fallen back to the CPU, so its log is opened first.
    if "JAX_LOGGING_LEVEL" not in os.environ:
        _show_log("jax", logging.WARNING)
    _show_log("al_jax", logging.INFO if parallel.is_leader() else logging.ERROR)


def _show_log(name: str, level: int) -> None:
    log = logging.getLogger(name)
    log.handlers, log.propagate = [_AboveProgressBars()], False
    log.setLevel(level)


def _cache_compiled_code() -> None:
    # JAX writes the cache from process 0 alone. If only that one found its code there, the others
    # would compile, and on GPUs wait for ever for its share of the autotuning.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and not jax.distributed.is_initialized():
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def _quieten_abandoned_reads() -> None:
    """When one array of a checkpoint fails, Orbax leaves the others to fail with tracebacks."""

    def report(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = report
    logging.getLogger("asyncio").disabled = True
