"""What al_jax 0.2.0 left on disk opens whole. tests/releases/ has it, and how it was made."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import sys
import tarfile

import pytest
from helpers import TESTS, results
from workbench import Workbench, read, rewrite, tag

import al_jax
from al_jax.cli import Arguments, evaluate, run
from al_jax.project import schema
from al_jax.project.store import LabelStore
from al_jax.report import runs

MADE_IN = "/tmp/release"


@pytest.fixture
def old(tmp_path, dinov2_weights):
    bench = Workbench(tmp_path, dinov2_weights)
    with tarfile.open(TESTS / "releases/0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.copytree(dinov2_weights, tmp_path / "weights")
    for file in (*tmp_path.glob("*/run.json"), bench.workdir / "labelling.json"):
        file.write_text(file.read_text().replace(MADE_IN, str(tmp_path)))
    with contextlib.closing(sqlite3.connect(bench.workdir / "labels.sqlite")) as labels, labels:
        labels.execute("UPDATE sheets SET path = replace(path, ?, ?)", (MADE_IN, str(tmp_path)))
    bench.before = json.loads((tmp_path / "stored.json").read_text())
    return bench


def test_labels_and_the_audit_are_kept_and_old_sheets_undo_nothing(old):
    assert "purple" in old.before.values()
    sheets = [str(old.root / name) for name in ("first.csv", "tree", "predictions.csv")]
    assert old.given(labels=sheets) == old.stored() == old.before
    tag(old.photos / read(old.root / "audit.csv")[0]["id"])
    found = old.evaluate()
    assert (found["labels"], found["audited"], found["unanswered"]) == (6, 5, 0)


def test_sheets_that_were_out_come_back_as_what_they_were(old):
    asked, audit = ([r["id"] for r in read(old.root / name)] for name in ("open.csv", "audit.csv"))
    (old.photos / asked[0]).rename(old.photos / "moved.png")
    rows = {row["id"]: row for row in read(old.root / "predictions.csv")}
    corrected = next(id for id in rows if id not in {*old.before, *asked, *audit})
    rows[corrected]["label"] = "yellow"
    sheets = old.sheet("open.csv", asked), old.sheet("audit.csv", audit)
    found = old.evaluate(labels=[*map(str, sheets), str(rewrite(old.root / "mine.csv", rows))])
    assert (found["labels"], found["audited"]) == (11, 8)
    answers = {id: old.truth[id] for id in asked + audit}
    assert old.stored() == old.before | answers | {corrected: "yellow"}
    assert old.predict()["moved.png"]["source"] == "given"


def test_an_upgrade_that_is_killed_leaves_the_labels_as_they_were(old):
    path = old.workdir / "labels.sqlite"
    script = f"""
import os, runpy, sqlite3
schema = runpy.run_path({schema.__file__!r})["upgrade"].__globals__
schema["_record_files"] = lambda connection: os._exit(9)
connection = sqlite3.connect({str(path)!r})
connection.execute("PRAGMA cache_size = 1")  # Changes then reach the file before the commit.
schema["upgrade"](connection)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    with contextlib.closing(sqlite3.connect(path)) as connection:
        assert schema.format_of(connection) == 2
    assert {a.id: a.label for a in LabelStore(path).labels().answers.values()} == old.before


@pytest.mark.parametrize("name", ["network", "frozen"])
def test_a_run_keeps_its_split_and_goes_on(old, capsys, name):
    workdir = old.root / name
    (before,) = results(workdir)
    evaluate.main(Arguments(str(workdir)))
    assert json.loads(capsys.readouterr().out)["accuracy"] == before["accuracy"]
    config = "small_images" if name == "network" else None
    settings = ("initial=random", "strategy=random", "model=plugins:Tiny", "steps=30")
    settings += ("batch_size=8", "data.image_size=8")
    typed = [f"--config.{each}" for each in (*(settings if config else ()), "budgets=9,1")]
    run.main(Arguments(str(workdir), config, tuple(typed)))
    assert [each["labels"] for each in results(workdir)] == [9, 10]
    assert results(workdir)[0] == before


def test_an_export_and_a_runs_predictions_still_serve(old):
    rows = read(old.root / "run.csv")
    found = al_jax.load(old.root / "export").predict([old.photos / row["id"] for row in rows])
    assert [label for label, _ in found] == [row["label"] for row in rows]
    assert [run.name for run in runs.collect([str(old.root / "network")])[0]] == ["network"]
    old.workdir = old.root / "network"
    old.predict("run.csv", inputs=old.photos, config=None, overrides=(), data=None)
