"""Times al_jax and its peers in turn on the same work, and prints the ratios.

    python -m benchmarks.speed [RACE...] [--only=TEXT] [--minutes=M] [--save=FILE.json]

Each contender has a process and an empty cache of its own, and needs no network. On a GPU the
command ends within 8 minutes. al_jax and the peers that start quickly go first in every race, so
that a slow `torch.compile` costs only its own row. With --save, a second call times what the first
had no time for. The peers need the `peers` extra.
"""

import argparse
import contextlib
import importlib.util
import json
import math
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.races import GPU, Race, races

SECONDS_PER_SAMPLE = 1.5
SAMPLES = 3
# Work that takes this long is timed once after its first call, or if longer still, not again.
LONG_SECONDS, VERY_LONG_SECONDS = 5, 60
# These peers run on the CPU alone, and take minutes.
CPU_PEERS = ("scikit-learn", "scikit-activeml")
# These wait until every race has a ratio, the first of them for less long.
LATE_CONTENDERS = ("torch.compile", "al_jax, joint_batch=false")
CONTENDER_SECONDS = 150 if GPU else math.inf


class Timing(NamedTuple):
    first: float  # Seconds for a unit of work, with compilation.
    steady: float
    gigabytes: float  # The process's peak memory.


# By race and contender.
Timings = dict[str, dict[str, Timing]]


def contend(race: str, name: str, cache: str, pipe: Connection) -> None:
    """Sends the fields of a Timing."""

    def timed(units: int) -> float:
        began = time.perf_counter()
        work(units)
        return (time.perf_counter() - began) / units

    os.environ.update(AL_JAX_CACHE=cache, TORCHINDUCTOR_CACHE_DIR=f"{cache}/inductor")
    warnings.simplefilter("ignore")
    if name.startswith("al_jax"):
        from al_jax import parallel

        parallel.tune_cpu()
    work = races()[race].contenders[name]()
    first = seconds = timed(1)
    units = 1
    if not (name in CPU_PEERS and seconds > VERY_LONG_SECONDS):
        # Warming up also drains the batches that loader workers have queued.
        seconds = timed(1)
    while units * seconds < SECONDS_PER_SAMPLE / 2:
        units = max(units + 1, int(SECONDS_PER_SAMPLE / seconds))
        seconds = timed(units)
    if seconds < LONG_SECONDS:
        seconds = statistics.median(timed(units) for _ in range(SAMPLES))
    pipe.send((first, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6))


def limits(pipe: Connection) -> None:
    """Sends the GFLOP/s of a large matrix product, and the GB/s of a pass over a large array."""
    import jax

    def best(function: Any, array: Any) -> float:
        def once() -> float:
            began = time.perf_counter()
            jax.block_until_ready(function(array))
            return time.perf_counter() - began

        return min(once() for _ in range(6))

    size, numbers = 8192 if GPU else 2048, jax.numpy if GPU else np
    square = numbers.ones((size, size), jax.numpy.bfloat16 if GPU else np.float32)
    tall = numbers.ones((2**18, 512), np.float32)
    products, reads = best(lambda x: x @ x, square), best(lambda x: x @ x[0], tall)
    pipe.send((2 * size**3 / products / 1e9, tall.nbytes / reads / 1e9))


def start(stack: contextlib.ExitStack, target: Any, *arguments: Any) -> Connection:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=target, args=(*arguments, theirs))
    process.start()
    theirs.close()
    stack.callback(process.join)
    stack.callback(process.kill)
    return ours


def measure(race: str, name: str, seconds: float) -> Timing | None:
    """None if the contender failed or ran out of time."""
    with contextlib.ExitStack() as stack, contextlib.suppress(EOFError):
        cache = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        pipe = start(stack, contend, race, name, cache)
        if pipe.poll(min(seconds, 1e6)):
            return Timing(*pipe.recv())
    return None


def in_turn(entries: dict[str, list[str]]) -> list[tuple[str, str]]:
    """Each race and contender, in the order in which they are timed."""
    lateness = {name: place for place, name in enumerate(LATE_CONTENDERS, 1)}
    pairs = [(race, name) for race, names in entries.items() for name in names]
    return sorted(pairs, key=lambda pair: lateness.get(pair[1], 0))


def fastest_peer(results: dict[str, Timing]) -> str | None:
    peers = [name for name in results if not name.startswith("al_jax")]
    return min(peers, key=lambda name: results[name].steady, default=None)


def report(title: str, race: Race, names: list[str], results: dict, machine: tuple) -> None:
    peer = fastest_peer(results)
    floor = max(race.gigaflops / machine[0], race.gigabytes / machine[1])
    for name in names:
        line = f"{title:<18}{name:<27}"
        if name in results:
            first, steady, memory = results[name]
            line += f"{first:>9.1f}{steady:>11.4f}{memory:>7.2f}{steady / floor:>9.2f}"
            if peer and name.startswith("al_jax"):
                line += f"{results[peer].steady / steady:>9.2f} over {peer}"
        print(line if name in results else f"{line}did not finish")


def saved_timings(file: Path | None) -> Timings:
    stored = json.loads(file.read_text()) if file and file.exists() else {}
    return {
        race: {name: Timing(*fields) for name, fields in results.items()}
        for race, results in stored.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", help=", ".join(races()))
    parser.add_argument("--only", default="", help="Run the contenders whose names hold this.")
    parser.add_argument("--minutes", type=float, default=7.5 if GPU else math.inf)
    parser.add_argument("--save", type=Path, help="Keep the timings here, and skip those it has.")
    flags = parser.parse_args()
    end = time.monotonic() + 60 * flags.minutes
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", HF_HUB_OFFLINE="1", TQDM_DISABLE="1")
    with contextlib.ExitStack() as stack:
        machine = start(stack, limits).recv()
    print("Matrix products: {:.0f} GFLOP/s. Memory: {:.0f} GB/s.".format(*machine), flush=True)

    left_out = () if not GPU and importlib.util.find_spec("skactiveml") else CPU_PEERS
    entries = {
        title: [n for n in races()[title].contenders if flags.only in n and n not in left_out]
        for title in flags.races or races()
    }
    timings = saved_timings(flags.save)
    for title, name in in_turn(entries):
        results, seconds = timings.setdefault(title, {}), end - time.monotonic()
        if name in results or seconds <= 0:
            continue
        print(f"Timing {name} at {title}.", flush=True)
        if timing := measure(title, name, min(seconds, CONTENDER_SECONDS)):
            results[name] = timing
            if flags.save:
                flags.save.write_text(json.dumps(timings, indent=1))
    print(f"{'race':<18}{'contender':<27} first, s  steady, s     GB  / limit  speed-up")
    for title, names in entries.items():
        report(title, races()[title], names, timings.get(title, {}), machine)


if __name__ == "__main__":
    main()
