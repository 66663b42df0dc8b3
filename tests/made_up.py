"""Work directories with chosen accuracies and no weights, and reports of them."""

import csv

from helpers import requested_config

from al_jax.cli import Arguments, report
from al_jax.data.pixels import PixelFormat
from al_jax.engine.contents import content_names
from al_jax.engine.plan import plan
from al_jax.engine.workdir import Workdir, write_manifest
from al_jax.experiment.manifest import Manifest
from al_jax.report import runs
from al_jax.report.comparison import comparisons
from al_jax.utils.files import write_json


def made_up(folder, accuracies, *settings, config="digits", data="same", classes="ab", **fields):
    """`fields` are those of the manifest."""
    overrides = tuple(f"--config.{setting}" for setting in settings)
    recipe = requested_config(Arguments(config=config, overrides=overrides))
    rounds = plan(recipe)
    fields = {"planned_steps": rounds[-1].end, "contents": content_names(recipe)} | fields
    manifest = Manifest(recipe, data, list(classes), PixelFormat(8, 1, 0, 0), **fields)
    workdir = Workdir(str(folder))
    workdir.path.mkdir(parents=True)
    write_manifest(workdir.run_manifest, manifest)
    finished = [
        {
            "round": number,
            "labels": each.stages[-1].labels,
            "step": each.end,
            "accuracy": accuracy,
            "median_accuracy": accuracy / 2,
            "best_accuracy": 0.999,
            "class_accuracy": dict.fromkeys(classes, accuracy),
            "selected": [],
        }
        for number, (each, accuracy) in enumerate(zip(rounds, accuracies, strict=False))
    ]
    write_json(workdir.results, {**manifest.summary(), "rounds": finished})


def compared(folder):
    return comparisons(runs.collect([str(folder)])[0])


def write(out, *folders, **flags):
    report.main(Arguments(out=str(out), folders=tuple(map(str, folders)), **flags))
    return (out / "index.html").read_text()


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
