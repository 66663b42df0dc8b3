"""Times al_jax and its peers in turn on the same work, and prints the ratios.

    python -m benchmarks.speed [RACE...] [--only=TEXT] [--minutes=M]

Each contender has a process and an empty cache of its own, and needs no network. On a GPU the
command ends within 8 minutes: a race's contenders compile at once and are then timed one at a time,
and whatever is not done by then is reported as such. The peers need the `peers` extra.
"""

import argparse
import contextlib
import importlib.util
import math
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
import warnings
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from benchmarks.races import GPU, Race, races

SECONDS_PER_SAMPLE = 1.5
SAMPLES = 3
# Work that takes this long is timed once after its first call, or if longer still, not again.
LONG_SECONDS, VERY_LONG_SECONDS = 5, 60
# These peers run on the CPU alone, and take minutes.
CPU_PEERS = ("scikit-learn", "scikit-activeml")


def contend(race: str, name: str, cache: str, pipe: Connection) -> None:
    """Sends the seconds of the first unit, and when told to, the steady seconds and peak GB."""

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
    pipe.send(seconds := timed(1))
    pipe.recv()
    units = 1
    if not (name in CPU_PEERS and seconds > VERY_LONG_SECONDS):
        # Warming up also drains the batches that loader workers have queued.
        seconds = timed(1)
    while units * seconds < SECONDS_PER_SAMPLE / 2:
        units = max(units + 1, int(SECONDS_PER_SAMPLE / seconds))
        seconds = timed(units)
    if seconds < LONG_SECONDS:
        seconds = statistics.median(timed(units) for _ in range(SAMPLES))
    pipe.send((seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6))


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


def receive(pipe: Connection, deadline: float) -> Any:
    """None if the contender failed or ran out of time."""
    with contextlib.suppress(EOFError):
        if pipe.poll(min(max(deadline - time.monotonic(), 0), 1e6)):
            return pipe.recv()
    return None


def run(race: str, names: list[str], deadline: float) -> dict[str, tuple[float, float, float]]:
    """The first seconds, the steady seconds and the peak GB of each contender that finished."""
    results = {}
    for group in [names] if GPU else [[name] for name in names]:
        with contextlib.ExitStack() as stack:
            caches = [
                stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
                for _ in group
            ]
            pipes = [start(stack, contend, race, *each) for each in zip(group, caches, strict=True)]
            # A contender that is slow to compile must leave the others time to be measured.
            ready_by = deadline - 15 * GPU
            firsts = [receive(pipe, ready_by) for pipe in pipes]
            for name, pipe, first in zip(group, pipes, firsts, strict=True):
                if first is not None:
                    pipe.send("go")
                    if steady := receive(pipe, deadline):
                        results[name] = first, *steady
    return results


def report(title: str, race: Race, names: list[str], results: dict, machine: tuple) -> None:
    peers = [found[1] for name, found in results.items() if not name.startswith("al_jax")]
    floor = max(race.gigaflops / machine[0], race.gigabytes / machine[1])
    for name in names:
        line = f"{title:<18}{name:<27}"
        if name in results:
            first, steady, memory = results[name]
            line += f"{first:>9.1f}{steady:>11.3f}{memory:>7.2f}{steady / floor:>9.2f}"
            line += f"{min(peers) / steady:>9.2f}" if peers and name.startswith("al_jax") else ""
        print(line if name in results else f"{line}did not finish", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", help=", ".join(races()))
    parser.add_argument("--only", default="", help="Run the contenders whose names hold this.")
    parser.add_argument("--minutes", type=float, default=7.5 if GPU else math.inf)
    flags = parser.parse_args()
    end = time.monotonic() + 60 * flags.minutes
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", HF_HUB_OFFLINE="1", TQDM_DISABLE="1")
    with contextlib.ExitStack() as stack:
        machine = start(stack, limits).recv()
    print("Matrix products: {:.0f} GFLOP/s. Memory: {:.0f} GB/s.".format(*machine))
    print(f"{'race':<18}{'contender':<27} first, s  steady, s     GB  / limit  speed-up")
    has_peer = not GPU and importlib.util.find_spec("skactiveml")
    for title in flags.races or races():
        race = races()[title]
        names = [n for n in race.contenders if flags.only in n and (has_peer or n not in CPU_PEERS)]
        deadline = min(end, time.monotonic() + 90) if GPU else end
        report(
            title,
            race,
            names,
            run(title, names, deadline) if time.monotonic() < end else {},
            machine,
        )


if __name__ == "__main__":
    main()
