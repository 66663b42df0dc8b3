"""`al_jax.Project`, `al_jax.run` and plug-ins' options, with no command line."""

import json
import subprocess
import sys
import textwrap

import numpy as np
import plugins
import pytest
from helpers import environment
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import al_jax
from al_jax.utils.vectors import unit_rows


@pytest.fixture
def work(bench):
    return al_jax.Project(bench.workdir, bench.photos, settings=bench.settings)


@pytest.fixture
def embedded_digits(tmp_path):
    points, labels = load_digits(return_X_y=True)
    arrays = {"train_embeddings": points[:600], "train_labels": labels[:600]}
    arrays |= {"test_embeddings": points[600:900], "test_labels": labels[600:900]}
    np.savez(tmp_path / "digits.npz", **arrays)
    return tmp_path / "digits.npz"


def test_python_and_the_commands_share_a_project(bench, work):
    ids = work.select(6)
    assert ids == bench.select()
    changes = work.add_labels({id: bench.truth[id] for id in ids})
    assert (list(changes.added), sorted(changes.new_classes)) == (ids, ["blue", "green", "red"])
    assert work.labels == bench.given()

    more = bench.select()
    bench.select(labels=bench.fill("next.csv"))
    assert set(work.labels) == {*ids, *more}
    from_command = {id: (r["label"], float(r["confidence"])) for id, r in bench.predict().items()}
    assert {row.id: (row.label, row.confidence) for row in work.predict()} == from_command
    work.export(bench.root / "exported")
    loaded = al_jax.load(bench.root / "exported")
    assert loaded.predict(bench.photos / ids[0])[0].label == bench.truth[ids[0]]


def test_a_mapping_always_says_what_is_meant_now(work):
    first, second = work.select(2)
    for label in ("cat", "dog", "Cat ", "dog"):
        work.add_labels({first: label, second: None})
        assert [each.casefold() for each in work.labels.values()] == [label.strip().casefold()]
    assert work.add_labels({first: 7}).corrected == {first: "7"}


@pytest.mark.parametrize(
    ("label", "message"), [({"nowhere.png": "cat"}, "unknown id"), ({"a/02.png": np.nan}, "text")]
)
def test_a_bad_mapping_stores_nothing(work, label, message):
    with pytest.raises(ValueError, match=message):
        work.add_labels({"a/00.png": "cat"} | label)
    assert not work.labels


def test_audit_answers_from_python_measure_and_do_not_teach(bench, work):
    work.add_labels({id: bench.truth[id] for id in work.select(6)})
    work.add_labels({id: bench.truth[id] for id in work.select(5, audit=True)})
    assert (work.summary().labelled, work.evaluate()["audited"]) == (6, 5)


def test_a_thread_can_label_and_run_and_the_process_is_left_as_it_was(bench):
    settings = {name: str(v) if name == "weights" else v for name, v in bench.settings.items()}
    script = f"""
        import concurrent.futures, csv, logging, os, signal, sys
        import jax, PIL.Image, al_jax

        def state():
            log = logging.getLogger("al_jax")
            return [dict(os.environ), list(sys.path), dict(jax.config.values), list(log.handlers),
                    log.level, signal.getsignal(signal.SIGINT), csv.field_size_limit(),
                    PIL.Image.MAX_IMAGE_PIXELS, sys.unraisablehook]

        def work():
            project = al_jax.Project("work", "photos", settings={settings!r})
            project.add_labels("labels.csv")
            assert len(project.predict(out="out.csv")) == 36
            short = dict(model="plugins:Tiny", steps=2, budgets=[5], initial="random")
            assert len(al_jax.run("digits", "run", settings=short | dict(method="supervised"))) == 1

        import sklearn, orbax.checkpoint  # These set variables of their own as they load.
        jax.devices()
        before = state()
        concurrent.futures.ThreadPoolExecutor().submit(work).result()
        assert state() == before, [(a, b) for a, b in zip(before, state()) if a != b]
    """
    bench.sheet("labels.csv", list(bench.truth)[:6])
    arguments = [sys.executable, "-c", textwrap.dedent(script)]
    assert subprocess.run(arguments, cwd=bench.root, env=environment()).returncode == 0


def test_the_linear_probe_is_logistic_regression_and_takes_no_steps(tmp_path, embedded_digits):
    settings = {"method": "linear", "budgets": [20, 20]}
    rounds = al_jax.run("pretrained", tmp_path / "run", embedded_digits, settings)
    points, labels = load_digits(return_X_y=True)
    points = unit_rows(points - points[:600].mean(axis=0))
    rows = rounds[0]["selected"] + rounds[1]["selected"]
    expected = LogisticRegression(C=100, max_iter=1000).fit(points[rows], labels[rows])
    assert rounds[1]["accuracy"] == pytest.approx(
        expected.score(points[600:900], labels[600:900]), abs=0.01
    )
    assert [each["step"] for each in rounds] == [0, 0]


def test_an_option_reaches_its_plug_in_and_belongs_to_the_recipe(tmp_path, embedded_digits):
    def run(name, **options):
        settings = {"strategy": "plugins:from_class", "budgets": [30, 5]}
        settings |= {f"options.{key}": value for key, value in options.items()}
        return al_jax.run("pretrained", tmp_path / name, embedded_digits, settings)

    assert set(load_digits().target[run("six", wanted=6)[1]["selected"]]) == {6}
    assert json.loads((tmp_path / "six/run.json").read_text())["config"]["options.wanted"] == 6
    for name, options, message in [
        ("six", {"wanted": 4}, r"options\.wanted=6, not 4"),
        ("new", {"wantd": 4}, "wanted"),
        ("new", {"wanted": "four"}, "takes a value of type int"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(name, **options)


def test_select_takes_a_strategy_with_labels_and_options():
    probabilities = np.eye(3)[[0, 1, 2, 2]]
    given = {"probabilities": probabilities, "labels": [0, -1, 2, -1]}
    assert list(al_jax.select(None, 1, plugins.from_class, options={"wanted": 2}, **given)) == [3]
    with pytest.raises(ValueError, match="class numbers"):
        al_jax.select(None, 1, plugins.from_class, probabilities=probabilities, labels=[0, 1])


@pytest.mark.parametrize("method", ["plugins:Tiny", "al_jax.objectives:Objective"])
def test_a_method_that_is_no_objective_is_refused(tmp_path, method):
    with pytest.raises(ValueError, match=r"must (be a subclass|define loss)"):
        al_jax.run("digits", tmp_path / "run", settings={"method": method})
    assert not (tmp_path / "run").exists()
