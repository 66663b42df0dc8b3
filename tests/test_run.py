"""Whole runs, in this process."""

import json

import numpy as np
import pytest
from helpers import (
    PIPELINES,
    assert_same,
    digit_images,
    files,
    final_state,
    on_cpu,
    results,
    run_here,
)
from plugins import Tiny

from al_jax.cli import Arguments, evaluate, run
from al_jax.engine.plan import Round, Stage
from al_jax.errors import UserError
from al_jax.experiment.history import History
from al_jax.experiment.oracle import grade_pseudo_labels
from al_jax.learners.network.learner import NetworkLearner
from al_jax.models import MODELS

QUICK = {"method": "supervised", "initial": "random", "strategy": "random"}


def evaluated(capsys, workdir, **flags):
    capsys.readouterr()
    evaluate.main(Arguments(str(workdir), **flags))
    return json.loads(capsys.readouterr().out)


def save_digits(path, change=lambda arrays: None):
    images, labels = digit_images(260)
    arrays = {"train_images": images[:200], "train_labels": labels[:200].copy()}
    arrays |= {"test_images": images[200:], "test_labels": labels[200:].copy()}
    change(arrays)
    np.savez(path, **arrays)
    return path


@pytest.mark.parametrize("config", PIPELINES)
def test_a_pipeline_reports_its_rounds_and_eval_repeats_them(tmp_path, capsys, config):
    rounds = run_here(tmp_path / "w", config)
    assert [(r["round"], r["labels"], len(r["selected"])) for r in rounds] == [
        (0, 6, 6),
        (1, 10, 4),
    ]
    assert len({name for r in rounds for name in r["selected"]}) == 10
    assert f"{rounds[-1]['accuracy']:.2%}" in capsys.readouterr().out
    assert b"train/loss" in b"".join(files(tmp_path / "w/tensorboard").values())
    assert len(list((tmp_path / "w/checkpoints").iterdir())) == 2
    for number in (0, 1, None):
        found = evaluated(capsys, tmp_path / "w", round=number)
        assert found["accuracy"] == rounds[-1 if number is None else number]["accuracy"]
    with pytest.raises(UserError, match="rounds 0 to 1"):
        evaluated(capsys, tmp_path / "w", round=2)


def test_unlabelled_images_raise_the_accuracy(tmp_path):
    common = {"initial": "coreset", "budgets": (30,), "batch_size": 32, "data__pool_size": 1400}
    common |= {"steps": 500, "finetune_steps": 500, "eval_every": 500, "pretrain__steps": 0}
    supervised, mixmatch = (
        run_here(tmp_path / method, method=method, optimizer__learning_rate=0.01, **common)[0]
        for method in ("supervised", "mixmatch")
    )
    assert mixmatch["selected"] == supervised["selected"]
    assert mixmatch["accuracy"] > supervised["accuracy"] > 0.5


@on_cpu
@on_cpu
def test_hidden_labels_and_test_images_affect_nothing_else(tmp_path):
    first = run_here(tmp_path / "first", data=save_digits(tmp_path / "first.npz"))

    def hide(arrays):
        unasked = np.setdiff1d(np.arange(200), [name for r in first for name in r["selected"]])
        arrays["train_labels"][unasked] = np.roll(arrays["train_labels"][unasked], 1)
        arrays["test_images"] = 255 - arrays["test_images"]

    for cached in (tmp_path / "cache/embeddings").iterdir():
        cached.unlink()
    second = run_here(tmp_path / "second", data=save_digits(tmp_path / "second.npz", hide))
    assert [r["selected"] for r in second] == [r["selected"] for r in first]
    for folder in ("pretraining", "rounds"):
        assert_same(*(final_state(tmp_path / run, folder) for run in ("first", "second")))


def test_pretraining_is_reused_only_on_the_same_images_and_seed(tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "small", Tiny)

    def pretrains(name, **changes):
        run_here(tmp_path / name, **QUICK | {"initial": "kmeans++", "model": "small"} | changes)
        return (tmp_path / name / "pretraining").exists()

    assert pretrains("first")
    assert not pretrains("other_strategy", budgets=(6,), strategy="badge", data__test_size=9)
    assert (
        results(tmp_path / "other_strategy")[0]["selected"]
        == (results(tmp_path / "first")[0]["selected"])
    )
    assert pretrains("other_seed", budgets=(6,), seed=1)
    assert pretrains("other_pool", budgets=(6,), data__split_seed=1)


def test_a_warm_start_begins_from_the_pretrained_backbone(tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "small", Tiny)
    warm = QUICK | {"model": "small", "budgets": (6,), "pretrain__warm_start": True}
    warm |= {"optimizer__backbone_rate": 0}
    for name in ("first", "cached"):
        run_here(tmp_path / name, **warm)
    assert not (tmp_path / "cached/pretraining").exists()
    pretrained = final_state(tmp_path / "first", "pretraining")["averaged_params"]["backbone"]
    for name in ("first", "cached"):
        assert_same(final_state(tmp_path / name)["variables"]["params"]["backbone"], pretrained)
    with pytest.raises(UserError, match="warm_start needs one network"):
        run_here(tmp_path / "other", **warm, pretrain__model="nin")


def test_pseudo_labels_are_graded_where_they_were_taught():
    found = grade_pseudo_labels(np.array([0, 1, -1, 2, -1]), np.array([0, 1, 1, 0, 2]))
    assert found == {"pseudo_label_rate": 3 / 5, "pseudo_label_accuracy": 2 / 3}
    assert grade_pseudo_labels(np.array([-1]), np.array([0]))["pseudo_label_accuracy"] is None


def test_queries_inside_training_take_the_smallest_recent_margin(tmp_path, monkeypatch):
    windows, guesses = [], NetworkLearner.recent_guesses
    monkeypatch.setattr(
        NetworkLearner,
        "recent_guesses",
        lambda self: windows.append((self.step, *guesses(self))) or windows[-1][1:],
    )
    source = save_digits(tmp_path / "digits.npz")
    first, second = run_here(tmp_path / "w", "activematch_digits", source)
    assert [step for step, _, _ in windows] == [12, 14, 16, 18]
    labelled = first["selected"]
    for (_, rows, probabilities), pick in zip(windows, second["selected"], strict=True):
        margins = np.diff(np.sort(probabilities)[:, -2:])[:, 0] + np.isin(rows, labelled)
        assert pick == rows[margins.argmin()]
        labelled = [*labelled, pick]


def test_a_window_of_labelled_images_wastes_no_turn(tmp_path):
    changes = {"method": "mixmatch", "strategy": "margin", "query_every": 1, "budgets": (30, 10)}
    rounds = run_here(tmp_path / "w", **QUICK | changes, data__pool_size=40)
    assert len({name for r in rounds for name in r["selected"]}) == 40


@pytest.mark.parametrize(
    "changes",
    [
        {"strategy": "badge", "query_every": 4, "initial": "coreset", "pretrain__method": "byol"},
        {
            "strategy": "entropy",
            "query_every": 4,
            "contrast__weight": 1,
            "contrast__warmup_weight": 1,
        },
        {"strategy": "plugins:longest", "model": "plugins:Plain", "pretrain__method": "simclr"}
        | {"initial": "plugins:longest"},
    ],
)
def test_parts_combine(tmp_path, changes):
    assert [r["labels"] for r in run_here(tmp_path / "w", **QUICK | changes)] == [6, 10]


def test_eval_on_other_images_matches_classes_by_name(tmp_path, capsys):
    rounds = run_here(tmp_path / "w", data=save_digits(tmp_path / "digits.npz"), **QUICK)
    images, labels = digit_images(260)
    for name, value in [("sevens", 7), ("strange", 11)]:
        sevens = images[200:][labels[200:] == 7]
        np.savez(tmp_path / name, train_images=sevens, train_labels=[value] * len(sevens))
    found = evaluated(capsys, tmp_path / "w", inputs=str(tmp_path / "sevens.npz"))
    assert found["accuracy"] == rounds[-1]["class_accuracy"]["7"]
    with pytest.raises(UserError, match="Unknown class '11'"):
        evaluated(capsys, tmp_path / "w", inputs=str(tmp_path / "strange.npz"))


def test_the_median_is_of_the_last_evaluations_in_the_second_half():
    for window, median in [(3, 0.7), (20, 0.65)]:
        history = History()
        for step, accuracy in enumerate([0, 0, 0, 1, 0.5, 0.9, 0.6, 0.7], start=1):
            history.add_evaluation(step, {"accuracy": accuracy, "class_accuracy": {}})
        history.close_round(Round(0, [Stage(1, 8)]), ["a"], window)
        found = history.rounds[0]
        assert (found["accuracy"], found["best_accuracy"]) == (0.7, 1)
        assert found["median_accuracy"] == pytest.approx(median)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"budgets": (150, 51)}, "201 labels, but the pool has 200"),
        ({"stategy": "badge"}, "Did you mean 'strategy'"),
        ({"data": "absent"}, "does not exist"),
        ({"initial": "badge"}, "a cold start has none"),
        ({"method": "rotnet"}, "Unknown method"),
        ({"pretrain__method": "mixmatch"}, "Unknown method"),
        ({"model": "resnet"}, "Unknown model"),
        ({"model": "plugins:Unpooled"}, r"must give \[batch, features\]"),
        ({"model": "plugins:longest"}, "must be a flax.linen.Module"),
        ({"weights": "absent.safetensors"}, "do not exist"),
    ],
)
def test_bad_input_leaves_no_work_directory(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        run_here(tmp_path / "w", **changes)
    assert not (tmp_path / "w").exists()


def test_a_batch_that_the_devices_cannot_share(tmp_path):
    with pytest.raises(UserError, match="3 devices cannot share a batch of 8"):
        run_here(tmp_path / "w", devices=3, **QUICK)
    assert not (tmp_path / "w").exists()


def test_other_settings_or_data_are_refused_and_change_nothing(tmp_path):
    workdir, source = tmp_path / "w", save_digits(tmp_path / "digits.npz")
    rounds, before = run_here(workdir, data=source, **QUICK), files(workdir)
    relabelled = save_digits(tmp_path / "other.npz", lambda a: a["train_labels"].sort())
    for changes, message in [
        ({"seed": 1}, "seed=0, not 1"),
        ({"budgets": (6, 5)}, r"budgets=\(6, 4\), not \(6, 5\)"),
        ({"data": relabelled}, "is not what .*other.npz holds"),
    ]:
        with pytest.raises(UserError, match=message):
            run_here(workdir, **QUICK | changes)
    run.main(Arguments(str(workdir)))
    assert files(workdir) == before
    assert run_here(workdir, data=source.rename(tmp_path / "moved.npz"), **QUICK) == rounds
