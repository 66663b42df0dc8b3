"""A report averages only what belongs together, and claims no more than the runs show."""

import json
import shutil
import sys

import pytest
from made_up import compared, made_up

from al_jax.report import figures, runs, statistics, tables

FROZEN = {"config": "pretrained", "test_images": 200}


def test_seeds_that_change_nothing_give_the_test_sets_error_and_never_none(tmp_path):
    for seed in range(3):
        made_up(tmp_path / f"a{seed}", [0.82, 1, 1], f"seed={seed}", **FROZEN)
        made_up(tmp_path / f"b{seed}", [0.8, 1, 1], f"seed={seed}", "strategy=random", **FROZEN)
    (comparison,) = compared(tmp_path)
    ours, baseline = comparison.curves
    first, perfect, _ = statistics.means(ours).values()
    assert first.stderr == pytest.approx((0.82 * 0.18 / 200) ** 0.5, rel=0.01)
    assert perfect.stderr > 0
    low, high = statistics.differences(ours, baseline)[20].interval
    assert low < 0 < high
    table = tables.accuracy(comparison)
    assert (table.rows[0][2], "† Seeds change little" in table.caption) == ("82.00 ± 2.73†", True)


def test_equal_seeds_on_a_test_set_of_unknown_size_have_no_error(tmp_path):
    for seed in range(3):
        made_up(tmp_path / str(seed), [0.82] * 3, f"seed={seed}")
    assert tables.accuracy(compared(tmp_path)[0]).rows[0][2] == "82.00"


def test_splits_of_one_source_are_averaged_and_other_pool_sizes_are_not(tmp_path):
    common = FROZEN | {"source_fingerprint": "photos"}
    for split, accuracy in enumerate([0.7, 0.8, 0.9]):
        settings = f"data.split_seed={split}"
        made_up(tmp_path / str(split), [accuracy], settings, data=f"split {split}", **common)
    made_up(tmp_path / "small", [0.1], "data.pool_size=100", data="subset", **common)
    whole, small = sorted(compared(tmp_path), key=lambda each: -len(each.curves[0].runs))
    assert statistics.means(whole.curves[0])[20] == pytest.approx((3, 0.8, 0.1 / 3**0.5, 0))
    assert len(small.curves[0].runs) == 1


def test_weights_are_known_by_their_content(tmp_path):
    for seed, (name, content) in enumerate([("a", b"one"), ("b", b"two"), ("copy/of_a", b"one")]):
        (file := tmp_path / name / "final/model.safetensors").parent.mkdir(parents=True)
        file.write_bytes(content)
        made_up(tmp_path / f"runs/{seed}", [0.5], f"weights={file}", f"seed={seed}", **FROZEN)
    found = compared(tmp_path / "runs")
    assert sorted([len(c.runs) for c in each.curves] for each in found) == [[1], [2]]
    assert len({each.title[3:] for each in found}) == 2


def test_a_strategy_that_was_edited_between_seeds_is_kept_apart(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_strategy.py").write_text("import edited_helper\npick = edited_helper.x\n")
    for seed, value in enumerate([1, 1, 2]):
        (tmp_path / "edited_helper.py").write_text(f"x = {value}\n")
        made_up(tmp_path / f"runs/{seed}", [0.5], "strategy=edited_strategy:pick", f"seed={seed}")
        if seed == 1:
            (curve,) = compared(tmp_path / "runs")[0].curves
            assert curve.name == "mixmatch, kmeans++ → edited_strategy:pick"
    curves = compared(tmp_path / "runs")[0].curves
    assert sorted(len(curve.runs) for curve in curves) == [1, 2]
    assert curves[0].name != curves[1].name
    del sys.modules["edited_strategy"], sys.modules["edited_helper"]


def change(path, section, value):
    stored = json.loads(path.read_text())
    (stored["rounds"][0] if section in stored.get("rounds", [{}])[0] else stored)[section] = value
    path.write_text(json.dumps(stored))


@pytest.mark.parametrize(
    ("file", "section", "value", "reason"),
    [
        ("results.json", "seed", 0, "another run's"),
        ("results.json", "recipe", "other", "another run's"),
        ("results.json", "accuracy", 92.86, "no fraction"),
        ("results.json", "labels", 51, "not those that run.json plans"),
        ("results.json", "class_accuracy", {"a": 0.5}, "lack the class 'b'"),
        *(("results.json", s, None, "damaged") for s in ("rounds", "class_accuracy", "selected")),
        ("results.json", "class_accuracy", [], "damaged"),
        *(
            ("run.json", section, value, "damaged")
            for section in ("config", "classes", "pixel_format", "contents", "format")
            for value in (None, [])
        ),
    ],
)
def test_one_bad_run_is_left_out_with_the_reason(tmp_path, file, section, value, reason):
    for seed, name in enumerate(("good", "bad")):
        made_up(tmp_path / name, [0.5], f"seed={seed}")
    change(tmp_path / "bad" / file, section, value)
    found, left_out = runs.collect([str(tmp_path)])
    assert [run.name for run in found] == ["good"]
    assert reason in left_out["bad"]


def test_a_run_that_cannot_be_read_is_left_out(tmp_path):
    made_up(tmp_path / "good", [0.5])
    shutil.copytree(tmp_path / "good", tmp_path / "bad")
    (tmp_path / "bad/results.json").unlink()
    (tmp_path / "bad/results.json").mkdir()
    assert list(runs.collect([str(tmp_path)])[1]) == ["bad"]


def test_budgets_appended_to_one_seed_leave_the_shared_rounds_all_seeds(tmp_path):
    for strategy, gain in {"margin": 0.1, "random": 0}.items():
        for seed in range(3):
            budgets = "budgets=50,25,25" + ",25" * (seed == 0)
            accuracies = [0.5 + gain * (1 + seed)] * 4
            settings = f"seed={seed}", f"strategy={strategy}", budgets
            made_up(tmp_path / f"{strategy}{seed}", accuracies, *settings, planned_steps=1300)
    (comparison,) = compared(tmp_path)
    margin, random = comparison.curves
    assert comparison.baseline(margin) is random
    pairs = {labels: m.runs for labels, m in statistics.differences(margin, random).items()}
    assert pairs == {50: 3, 75: 3, 100: 3, 125: 1}
    assert statistics.shared_range(comparison.curves) == (50, 100)


def test_an_unfinished_run_is_marked_and_shrinks_no_area(tmp_path):
    made_up(tmp_path / "0", [0.5, 0.6, 0.7])
    made_up(tmp_path / "1", [0.5, 0.7], "seed=1")
    made_up(tmp_path / "other", [0.5, 0.6], "strategy=margin")
    (comparison,) = compared(tmp_path)
    table = tables.efficiency(comparison, [])
    assert "from 50 to 100 labels" in table.caption
    assert [(row[0][-14:], row[1]) for row in table.rows] == [
        ("(1 unfinished)", "60.00 (1)"),
        ("(1 unfinished)", "–"),
    ]
    lines = figures.accuracy(comparison, []).axes[0].lines
    hollow = [
        xy for line in lines if line.get_mfc() == "white" for xy in line.get_xydata().tolist()
    ]
    assert hollow == [[100, 70]]


def test_ten_recipes_can_be_told_apart_in_grey_and_the_baseline_stands_out(tmp_path):
    names = (
        "random entropy margin logit_margin consistency kmeans++ coreset badge typiclust uherding"
    )
    for name in names.split():
        made_up(tmp_path / name, [0.5, 0.6, 0.7], f"strategy={name}")
    (comparison,) = compared(tmp_path)
    lines, labels = figures.accuracy(comparison, []).axes[0].get_legend_handles_labels()
    assert len({line.get_marker() for line in lines}) == 10
    widths = sorted(
        (line.get_linewidth(), label) for line, label in zip(lines, labels, strict=True)
    )
    assert widths[-1][1].endswith("random")
    assert widths[-1][0] >= 2 * widths[-2][0]
