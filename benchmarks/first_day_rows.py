"""What benchmarks/first_day.py has measured, as rows for the tables in docs/."""

import importlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from benchmarks import speed
from benchmarks.races import SCORED

# By race: the row's name, how many of its steps or images make a unit, and the aim for each second.
WORK = {
    "fixmatch": ("FixMatch steps, WRN-28-2", 1, "150"),
    "mixmatch": ("MixMatch steps, WRN-28-2", 1, "300"),
    "activematch": ("ActiveMatch steps, ResNet-18", 1, ""),
    "variances": ("Images' variances, K = 50", SCORED, ""),
}
SPEED_HEADER = ("Work", "A second", "Aim", "Fastest peer", "Speed-up; the aim is 3×")
RUN_HEADER = ("Config", "Shortened to", "Devices", "Minutes", "Labels", "Accuracy", "Paper")
PAPER_ROWS = {"activematch_cifar10": "activematch", "diversity_cifar10": "proposed"}


def folder_of(out: Path, part: str) -> Path:
    return out / part.replace(":", "_")


def page(out: Path, progress: dict[str, dict]) -> str:
    parts = [(name, each["outcome"], f"{each['minutes']:.1f}") for name, each in progress.items()]
    runs = [row for name, each in progress.items() for row in _run_rows(out, name, each["minutes"])]
    sections = [
        _table(("Part", "Outcome", "Minutes"), parts),
        _tests(out / "tests" / "tests.xml"),
        "For docs/performance.md:",
        _table(SPEED_HEADER, _speed_rows(speed.saved_timings(out / "speed" / "timings.json"))),
        "For docs/results.md:",
        _table(RUN_HEADER, runs),
    ]
    return "\n\n".join(sections) + "\n"


def _tests(file: Path) -> str:
    if not file.exists():
        return "The tests have not finished."
    cases = list(ElementTree.parse(file).iter("testcase"))
    failed = [c.get("name", "") for c in cases if {"failure", "error"} & {part.tag for part in c}]
    skipped = sum(case.find("skipped") is not None for case in cases)
    counts = f"{len(cases) - skipped - len(failed)} passed, {skipped} skipped, {len(failed)} failed"
    return f"Tests: {counts}." + "".join(f"\n- `{name}`" for name in failed)


def _speed_rows(timings: speed.Timings) -> Iterator[tuple[str, ...]]:
    for race, (title, unit, aim) in WORK.items():
        results = timings.get(race, {})
        if "al_jax" not in results:
            continue
        ours, peer = results["al_jax"].steady, speed.fastest_peer(results)
        ratio = f"{results[peer].steady / ours:.1f}×" if peer else ""
        gap = "" if "torch.compile" in results else "; `torch.compile` did not finish"
        yield title, f"{unit / ours:,.1f}", aim, f"{peer or 'none'}{gap}", ratio


def _run_rows(out: Path, part: str, minutes: float) -> Iterator[tuple[str, ...]]:
    folder, config = folder_of(out, part), part.partition(":")[0]
    if not (results := folder / "run" / "results.json").exists():
        return
    fitted = json.loads((folder / "shortened.json").read_text())
    settings = ", ".join(f"`{name}={value}`" for name, value in fitted["settings"].items())
    published = {}
    if config in PAPER_ROWS:
        module = importlib.import_module(f"al_jax.configs.{config}")
        published = module.PUBLISHED[PAPER_ROWS[config]]
    about = (f"`{part}`", settings or "full length", fitted["devices"], f"{minutes:.1f}")
    for each in json.loads(results.read_text())["rounds"]:
        labels = each["labels"]
        yield *about, f"{labels:,}", f"{100 * each['accuracy']:.1f}", published.get(labels, "")
        about = ("",) * len(about)


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
