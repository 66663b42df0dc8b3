import re
import shutil
from base64 import b64decode
from html.parser import HTMLParser
from io import BytesIO

import numpy as np
import pytest
from helpers import al_jax, assert_same, files, results, run_here
from made_up import compared, made_up, rows, write
from PIL import Image
from scipy import stats

from al_jax.errors import UserError
from al_jax.report import figures, latex, runs, statistics, tables
from al_jax.report.published import published

CIFAR10 = "airplane automobile bird cat deer dog frog horse ship truck".split()  # noqa: SIM905


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text.replace("\N{NO-BREAK SPACE}", " ")


def test_a_sweep_with_unfinished_copied_and_damaged_runs(tmp_path):
    root, out = tmp_path / "runs", tmp_path / "report"
    ours = {0: [0.5, 0.7, 0.9], 1: [0.6, 0.8, 0.8], 2: [0.7], 3: []}
    for seed, accuracies in ours.items():
        made_up(root / f"ours/{seed}", accuracies, f"seed={seed}")
    for seed, accuracies in {1: [0.6, 0.7, 0.75], 0: [0.5, 0.5, 0.6], 7: [0.1] * 3}.items():
        made_up(root / f"random/{seed}", accuracies, f"seed={seed}", "strategy=random")
    made_up(root / "a copy", ours[0][:2], "seed=0")
    made_up(root / "damaged", [0.1], "seed=9")
    (root / "damaged/results.json").write_text('{"rounds": [{"labels"')
    (root / "cycle").symlink_to(root)
    before = files(root / "ours")

    page = write(out, root, root / "ours/0", pictures=False, target=[0.8])
    summary = [row for row in rows(out / "summary.csv") if "consistency" in row["name"]]
    assert list(summary[0])[:5] == ["recipe", "labels", "runs", "mean", "stderr"]
    found = [[float(row[key]) for key in ("labels", "runs", "mean", "stderr")] for row in summary]
    expected = [[50, 3, 0.6, 0.1 / 3**0.5], [75, 2, 0.75, 0.05], [100, 2, 0.85, 0.05]]
    np.testing.assert_allclose(found, expected, atol=1e-9)
    gain = next(row for row in rows(out / "pairs.csv") if row["labels"] == "100")
    interval = stats.ttest_rel([0.9, 0.8], [0.6, 0.75]).confidence_interval()
    assert (gain["pairs"], float(gain["difference"])) == ("2", 0.175)
    np.testing.assert_allclose([float(gain["low"]), float(gain["high"])], interval)

    text = Page(page).text
    for said in ("2 (unfinished: 1 of 3 rounds)", "seed of ours/0", "results.json is damaged"):
        assert said in text
    assert "85.00 ± 5.00 (2)" in text
    assert "99.9" not in text
    assert str(tmp_path) not in page
    assert (out / "accuracy.pdf").read_bytes().startswith(b"%PDF")
    assert Image.open(out / "random.png").width > 800
    assert r"85.00 $\pm$ 5.00" in (out / "tables.tex").read_text()
    assert files(root / "ours") == before


@pytest.mark.parametrize("seed", range(5))
def test_areas_and_labels_needed_match_a_dense_curve(tmp_path, seed):
    rng = np.random.default_rng(seed)
    budgets, accuracies = rng.integers(5, 40, 4), rng.uniform(0.2, 1, 4)
    made_up(tmp_path / "run", accuracies.tolist(), f"budgets={','.join(map(str, budgets))}")
    (curve,), counts = compared(tmp_path)[0].curves, budgets.cumsum()
    low, high = counts[0] + 2, counts[-1] - 3
    dense = np.interp(np.linspace(low, high, 100_001), counts, accuracies)
    assert statistics.areas(curve, low, high).by_seed[0, 0] == pytest.approx(dense.mean(), abs=1e-4)
    assert not statistics.areas(curve, low, counts[-1] + 1).by_seed
    every = np.arange(counts[0], counts[-1] + 1)
    for target in (0.1, *accuracies, *rng.uniform(0.2, 1, 5), 1):
        reached = every[np.interp(every, counts, accuracies) >= target - 1e-12]
        assert statistics.labels_to_reach(curve, target) == min(reached, default=None)


def test_runs_inside_another_run_are_found(tmp_path):
    made_up(tmp_path / "digits", [0.5])
    made_up(tmp_path / "digits/badge/1", [0.5], "seed=1")
    assert [run.name for run in runs.collect([str(tmp_path)])[0]] == ["digits", "digits/badge/1"]


def test_other_data_and_outside_weights_are_kept_apart_with_the_reason(tmp_path):
    made_up(tmp_path / "a", [0.5])
    made_up(tmp_path / "b", [0.6], "data.pool_size=300", data="subset")
    made_up(tmp_path / "c", [0.9], "data.source=digits", config="pretrained")
    frozen, whole, subset = compared(tmp_path)
    assert frozen.title == "1. digits, from facebook/dinov2-small"
    assert "start from scratch, and those from facebook/dinov2-small" in whole.apart_because
    assert "the data is different (here data.pool_size=300)" in subset.apart_because


def test_a_baseline_differs_only_in_how_it_picks(tmp_path):
    random = ("initial=random", "strategy=random")
    made_up(tmp_path / "ours", [0.5])
    made_up(tmp_path / "longer", [0.5], "steps=900")
    made_up(tmp_path / "random", [0.5], *random)
    made_up(tmp_path / "other method", [0.5], *random, "steps=900", "method=supervised")
    (comparison,) = compared(tmp_path)
    found = {c.name: getattr(comparison.baseline(c), "name", None) for c in comparison.curves}
    assert found == {
        "mixmatch, kmeans++ → consistency_embedding": "mixmatch, random → random",
        "mixmatch, kmeans++ → consistency_embedding, steps=900": None,
        "mixmatch, random → random": None,
        "supervised, random → random": None,
    }


def test_activematch_runs_make_its_table_beside_the_published_figures(tmp_path):
    results = {"50": 0.5, "100": 0.6, "200": 0.7, "100,no_active_learning": 0.55}
    results |= {"200,no_supervised_contrast": 0.65}
    for argument, accuracy in results.items():
        config = f"activematch_cifar10:{argument}"
        made_up(tmp_path / argument, [0.1, accuracy], config=config, classes=CIFAR10)
    (comparison,) = compared(tmp_path)
    table = tables.accuracy(comparison)
    assert table.header[2:] == ["50 labels", "100 labels", "200 labels"]
    assert [[row[0], *row[2:]] for row in table.rows] == [
        ["activematch, random → margin", "50.00", "60.00", "70.00"],
        ["activematch, random → margin, contrast.weight=0", "–", "–", "65.00"],
        ["activematch, random → random", "–", "55.00", "–"],
    ]
    assert tables.against_random(comparison).rows[0][2:] == ["–", "+5.00", "–"]
    beside = [row[1:] for row in tables.against_papers(published(comparison)).rows]
    assert ["activematch", "200", "92.20", "70.00", "1", "none"] in beside
    assert ["no_supervised_contrast", "200", "88.89", "65.00", "1", "none"] in beside
    assert ["fixmatch", "50", "75.16", "not run", "", ""] in beside


def test_a_shortened_reproduction_is_marked_with_its_departures(tmp_path):
    short = {"config": "diversity_cifar10", "classes": CIFAR10}
    made_up(tmp_path / "cifar", [0.3], "data.source=pictures", "steps=9000", **short)
    made_up(tmp_path / "other", [0.3], "data.source=svhn", config=short["config"], data="other")
    cifar, other = compared(tmp_path)
    assert not published(other)
    first = tables.against_papers(published(cifar)).rows[0]
    assert first == ["Buchert et al.", "proposed", "150", "87.90", "15.00", "1", "steps=9000"]
    lines = figures.accuracy(cifar, published(cifar)).axes[0].lines
    stars = {tuple(xy) for line in lines if line.get_marker() == "*" for xy in line.get_xydata()}
    assert {(150, 87.9), (1000, 92.81), (1000, 92.34)} <= stars


def test_names_stay_text(tmp_path):
    names = ("<script>alert(1)</script>", "=1+1", r"$\bad{$", "猫")
    made_up(tmp_path / "runs/1", [0.5], "data.source=<b>50%_&#$x^$.npz", classes=names)
    page = Page(write(tmp_path / "out", tmp_path / "runs"))
    assert not {"script", "b"} & {tag for tag, _ in page.tags}
    assert "<b>50%_&#$x^$.npz" in page.text
    assert "data was not found" in page.text
    assert [row["class"] for row in rows(tmp_path / "out/classes.csv")][1] == "'=1+1"
    assert r"50\%\_\&\#\$x\textasciicircum{}\$" in (tmp_path / "out/tables.tex").read_text()
    assert r"\input" not in latex.table(tables.Table("", "", [r"\input{x}"], []), "")


def test_only_an_earlier_report_is_replaced(tmp_path):
    made_up(tmp_path / "runs/1", [])
    out = tmp_path / "out"
    assert "No run has finished a round" in write(out, tmp_path / "runs")
    made_up(tmp_path / "runs/2", [0.5], "seed=2")
    for name in ("accuracy_2024.pdf", "classes.png"):
        (out / name).touch()
    with pytest.raises(UserError, match=r"classes\.png is not part of a report"):
        write(out, tmp_path / "runs", pictures=False)
    (out / "classes.png").unlink()
    write(out, tmp_path / "runs", pictures=False)
    write(out, tmp_path / "runs/1")
    assert [file.name for file in out.glob("accuracy*")] == ["accuracy_2024.pdf"]
    (out / "index.html").write_text("mine")
    with pytest.raises(UserError, match="not part of a report"):
        write(out, tmp_path / "runs")
    assert (out / "index.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "needs one or more work directories"),
        (("absent",), "absent is not a folder"),
        (("EMPTY",), "no run in or below"),
        (("EMPTY", "--target=90"), "--target=90"),
    ],
)
def test_mistakes_get_one_line(tmp_path, words, message):
    words = [tmp_path if word == "EMPTY" else word for word in words]
    done = al_jax("report", f"--out={tmp_path / 'out'}", *words)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_real_run_is_pictured_in_one_self_contained_page(tmp_path):
    picked = [id for r in run_here(tmp_path / "run", "activematch_digits") for id in r["selected"]]
    page = Page(write(tmp_path / "out", tmp_path / "run"))
    links = [value for _, found in page.tags for k, value in found.items() if k in ("src", "href")]
    assert all(link.startswith("data:image/") for link in links)
    assert sorted(int(found["title"]) for _, found in page.tags if "title" in found) == sorted(
        picked
    )
    made = {file.name for file in (tmp_path / "out").iterdir()}
    assert {"tsne.pdf", "tsne.png", "pseudo_labels.pdf", "classes.png"} <= made
    steps, rates, accuracies = np.array(results(tmp_path / "run")[-1]["pseudo_labels"], float).T
    assert steps.tolist() == [16, 20, 24]
    assert (rates > 0).tolist() == (accuracies >= 0).tolist()

    shutil.rmtree(tmp_path / "run/rounds")
    page = write(tmp_path / "out", tmp_path / "run")
    assert "Some pictures of run could not be made" in page
    assert "Round 1" in page


def test_frozen_runs_show_the_original_images_after_a_move(tmp_path, bench):
    for id, colour in bench.truth.items():
        (tmp_path / "sorted" / colour).mkdir(parents=True, exist_ok=True)
        shutil.copy(bench.photos / id, tmp_path / "sorted" / colour)
    settings = bench.settings | {"budgets": (6,)}
    (first,) = run_here(tmp_path / "run", "pretrained", tmp_path / "sorted", **settings)
    moved = (tmp_path / "sorted").rename(tmp_path / "moved")
    bench.select()
    page = write(tmp_path / "out", tmp_path / "run", bench.workdir, data=str(moved))
    tiles = re.findall(r'webp;base64,(.*?)" alt="(.*?)"', page)
    assert sorted(id for _, id in tiles) == sorted(first["selected"])
    for picture, id in tiles:
        assert_same(*(np.array(Image.open(f)) for f in (moved / id, BytesIO(b64decode(picture)))))
    assert (tmp_path / "out/tsne.png").exists()
    assert "work holds a person's labels" in Page(page).text
