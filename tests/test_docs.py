"""Runs the manual's own commands and Python, with smaller networks and fewer steps."""

import functools
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from helpers import TESTS, command, environment, overrides, results
from made_up import rows

import al_jax

DOCS = TESTS.parent / "docs"
SHORT = {"steps": 4, "finetune_steps": 4, "pretrain.steps": 2, "augmentations": 2}
SHORT |= {"model": "plugins:Tiny", "batch_size": 8, "budgets": (10, 5), "data.pool_size": 100}


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def follow(page, settings):
        """`settings` go ahead of the page's own, in each command that starts something."""
        names = {}
        for language, code in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text(), re.S):
            if file := re.match(r"# (\w+\.py)\n", code):
                Path(file[1]).write_text(code)
            elif language == "python":
                exec(code, names)
            else:
                for line in code.splitlines():
                    _, name, *flags = shlex.split(line)
                    starts = name in ("run", "sweep") or "--data=" in line
                    shorter = overrides(settings) if starts else ()
                    subprocess.run(command(name, *shorter, *flags), env=environment(), check=True)
        return names

    return follow


def test_the_labelling_tutorial(follow, dinov2_weights):
    tiny = {"model": "plugins:TinyDINOv2", "weights": dinov2_weights, "data.image_size": 28}
    names = follow("tutorial_labelling.md", tiny)
    summary = names["work"].summary()
    assert (summary.labelled, summary.audited, len(summary.classes)) == (50, 40, 10)
    assert len(rows(Path("predictions.csv"))) == 400
    assert names["label"] == "0"


def test_the_experiments_tutorial(follow, monkeypatch):
    def shorter(run, config, workdir, settings):
        return run(config, workdir, settings=SHORT | settings)

    monkeypatch.setattr(al_jax, "run", functools.partial(shorter, al_jax.run), raising=False)
    follow("tutorial_experiments.md", SHORT)
    page = Path("report/index.html").read_text()
    assert "rare:rare_first, options.strength=2" in page
    assert "kmeans++ → random" in page


def test_the_plug_ins_of_the_manual(follow):
    follow("extending.md", SHORT)
    stored = json.loads(Path("runs/self/run.json").read_text())["config"]
    assert (stored["options.threshold"], stored["unlabelled_ratio"]) == (0.9, 2)
    assert results("runs/self")[-1]["pseudo_labels"]
    assert "self_training:SelfTraining" in Path("report/index.html").read_text()


def test_the_python_reference(follow):
    assert len(follow("python.md", {})["model"].classes_) == 10
    text = (DOCS / "python.md").read_text()
    members = {name for name in vars(al_jax.Project) if not name.startswith("_")} - {"model"}
    assert members | set(al_jax.__all__) <= set(re.findall(r"`(\w+)", text))


def test_every_link_leads_to_a_page_and_a_heading():
    for page in [*DOCS.glob("*.md"), *TESTS.parent.glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name}: {file}#{anchor}"
