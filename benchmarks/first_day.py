"""The first 35 minutes on a GPU: tests, the speed table and three CIFAR-10 runs, with no network.

    python -m benchmarks.first_day --out=runs/first_day [--data=D] [--parts=N] [--miniature]

Each of the five parts ends within 9 minutes. The same command goes on with the next, and when all
have had their turn, with any that ran out of time or failed. OUT/rows.md gets the rows for
docs/results.md and docs/performance.md. --miniature rehearses it all on a CPU.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from al_jax.utils.files import write_json
from benchmarks import first_day_rows
from benchmarks.races import GPU

CHECKOUT = Path(__file__).parents[1]
# In order of value, with the minutes that each may take.
PARTS = {
    "tests": 4.0,
    "speed": 8.5,
    "fast_cifar10": 7.5,
    "activematch_cifar10:200": 7.5,
    "diversity_cifar10": 7.5,
}
# A part is told to stop this long before its time is up, so that a run can save.
SAVING_SECONDS = 20
RACES = ("fixmatch", "mixmatch", "activematch", "variances")
DEVICE_TESTS = ("precision", "losses", "augment", "sampler", "models", "learner")
MINIATURE_SETTINGS = {
    "model": "small",
    "pretrain.model": None,
    "batch_size": 8,
    "pretrain.batch_size": 8,
    "unlabelled_ratio": 1,
    "augmentations": 2,
    "data.pool_size": 1200,
    "data.test_size": 100,
}
MINIATURE_MINUTES = 2.0


class OutOfTime(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Part:
    """One turn at one of PARTS."""

    folder: Path
    deadline: float
    is_miniature: bool

    def call(self, *arguments: object) -> None:
        """Runs a Python module. A process of its own leaves the GPU free for the next."""
        command = [sys.executable, "-u", "-m", *map(str, arguments)]
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "TPU_SKIP_MDS_QUERY": "1"}
        process = subprocess.Popen(command, cwd=CHECKOUT, env=offline, start_new_session=True)
        try:
            process.wait(self.seconds_left)
        except subprocess.TimeoutExpired:
            raise OutOfTime from None
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(SAVING_SECONDS)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - SAVING_SECONDS - time.monotonic(), 0)

    def test(self) -> None:
        names = ("losses",) if self.is_miniature else DEVICE_TESTS
        files = [f"tests/test_{name}.py" for name in names]
        # Compiling takes most of the time, and a core each.
        workers = min(8, len(os.sched_getaffinity(0)) // 2)
        self.call("pytest", "-q", f"-n{workers}", f"--junitxml={self.folder}/tests.xml", *files)

    def race(self) -> None:
        races = ("mixmatch",) if self.is_miniature else RACES
        minutes, timings = (self.seconds_left - 10) / 60, self.folder / "timings.json"
        self.call("benchmarks.speed", *races, f"--minutes={minutes}", f"--save={timings}")

    def train(self, config: str, data: str) -> None:
        given = _overrides(MINIATURE_SETTINGS if self.is_miniature else {})
        if not (fitted := self.folder / "shortened.json").exists():
            self.call("benchmarks.shorten", self.seconds_left, fitted, config, data, *given)
        given += _overrides(json.loads(fitted.read_text())["settings"])
        flags = f"--workdir={self.folder}/run", f"--config={config}", f"--data={data}"
        self.call("al_jax", "run", *flags, "--checkpoint_seconds=60", *given)


def _overrides(settings: dict) -> list[str]:
    return [f"--config.{name}={value}" for name, value in settings.items()]


def take_turn(name: str, flags: argparse.Namespace) -> str:
    """Works on a part, and returns how that ended."""
    minutes = MINIATURE_MINUTES if flags.miniature else PARTS[name]
    folder = first_day_rows.folder_of(flags.out, name)
    folder.mkdir(parents=True, exist_ok=True)
    part = Part(folder, time.monotonic() + 60 * minutes, flags.miniature)
    try:
        if name == "tests":
            part.test()
        elif name == "speed":
            part.race()
        else:
            part.train(name, flags.data)
    except OutOfTime:
        return "out of time"
    except subprocess.CalledProcessError:
        return "failed"
    return "done"


def waiting(progress: dict[str, dict]) -> list[str]:
    """The parts that have had no turn or, once all have, those that are not done."""
    untried = [name for name in PARTS if name not in progress]
    return untried or [name for name in PARTS if progress[name]["outcome"] != "done"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--data", default="tfds:cifar10", help="A prepared or local CIFAR-10.")
    parser.add_argument("--parts", type=int, help="Stop after this many parts.")
    parser.add_argument("--miniature", action="store_true")
    flags = parser.parse_args()
    if not (GPU or flags.miniature):
        parser.error("there is no GPU here. To rehearse on the CPU, add --miniature.")
    if not flags.data.startswith("tfds:"):
        flags.data = str(Path(flags.data).expanduser().resolve())
    # SIGTERM then passes through `Part.call`, which lets a run save.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    record = flags.out / "progress.json"
    progress = json.loads(record.read_text()) if record.exists() else {}
    for name in waiting(progress)[: flags.parts]:
        print(f"== {name}", flush=True)
        began, before = time.monotonic(), progress.get(name, {}).get("minutes", 0)
        outcome = take_turn(name, flags)
        progress[name] = {"outcome": outcome, "minutes": before + (time.monotonic() - began) / 60}
        write_json(record, progress)
        (flags.out / "rows.md").write_text(first_day_rows.page(flags.out, progress), "utf-8")
    print((flags.out / "rows.md").read_text("utf-8"))
    if left := waiting(progress):
        print(f"The same command goes on with: {', '.join(left)}.")
    sys.exit(any(part["outcome"] == "failed" for part in progress.values()))


if __name__ == "__main__":
    main()
