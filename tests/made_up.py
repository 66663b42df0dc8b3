"""Work directories with chosen accuracies and no weights, and reports of them."""

import csv

from al_jax.commands import Call, report
from al_jax.commands.recipe import requested_config
from al_jax.data.pixels import PixelFormat
from al_jax.experiment.contents import content_names
from al_jax.experiment.manifest import Manifest
from al_jax.experiment.plan import plan
from al_jax.experiment.workdir import Workdir
from al_jax.report import runs
from al_jax.report.comparison import comparisons


def made_up(folder, accuracies, *settings, config="digits", data="same", classes="ab", **fields):
    """`fields` are those of the manifest."""
    overrides = tuple(f"--config.{setting}" for setting in settings)
    recipe = requested_config(Call(config=config, overrides=overrides))
    rounds = plan(recipe)
    fields = {"planned_steps": rounds[-1].end, "contents": content_names(recipe)} | fields
    manifest = Manifest(recipe, data, list(classes), PixelFormat(8, 1, 0, 0), **fields)
    workdir = Workdir(str(folder))
    workdir.path.mkdir(parents=True)
    workdir.write_manifest(manifest)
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
    workdir.write_results({**manifest.summary(), "rounds": finished})


def compared(folder):
    return comparisons(runs.collect([str(folder)])[0])


def write(out, *folders, **flags):
    report.main(Call(out=str(out), folders=tuple(map(str, folders)), **flags))
    return (out / "index.html").read_text()


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
