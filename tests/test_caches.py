"""Whatever happens to the cache, a command gives the right result or one plain line."""

import os
import shutil
import sqlite3
import sys

import numpy as np
import pytest
from helpers import run_here
from workbench import picture

from al_jax import data
from al_jax.config import Data
from al_jax.data import embedded
from al_jax.errors import UserError
from al_jax.learners.graph import geometry
from al_jax.models.encoder import Encoder
from al_jax.utils import cache, tsne


def embeddings(bench):
    bench.call("embed", out=bench.root / "out.npz")
    with np.load(bench.root / "out.npz") as stored:
        return dict(zip(stored["train_ids"], stored["train_embeddings"].tolist(), strict=True))


def swap(a, b):
    a.rename(spare := a.with_suffix(".spare"))
    b.rename(a)
    spare.rename(b)


def test_files_that_swap_names_during_a_pass_poison_nothing(bench, monkeypatch, caplog):
    expected, pair = embeddings(bench), (bench.photos / "a/00.png", bench.photos / "b/01.png")
    shutil.rmtree(bench.root / "cache")
    with monkeypatch.context() as patch:
        real = Encoder.map
        patch.setattr(Encoder, "map", lambda *arguments: swap(*pair) or real(*arguments))
        assert len(embeddings(bench)) == 34
    assert "a/00.png: it changed while al_jax was running" in caplog.text
    swap(*pair)
    assert embeddings(bench) == expected


def test_an_edited_encoder_embeds_again(bench, monkeypatch):
    monkeypatch.syspath_prepend(bench.root)
    bench.settings["model"], found = "own_encoder:Net", []
    for factor in (1, -10):
        (bench.root / "own_encoder.py").write_text(
            "from al_jax.models.dinov2 import DINOv2\n"
            "class Net(DINOv2):\n"
            "    width: int = 128\n"
            "    depth: int = 2\n"
            f"    def __call__(self, x, train): return {factor} * super().__call__(x, train)\n"
        )
        found.append(np.array(embeddings(bench)["a/00.png"]))
        del sys.modules["own_encoder"]
    np.testing.assert_allclose(found[1], -10 * found[0], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda b: b[: len(b) // 2], lambda b: b"[]" * 99]
)
def test_damaged_caches_are_rebuilt(bench, monkeypatch, damage):
    monkeypatch.setattr(geometry, "CACHED_FROM", 0)
    features = np.random.default_rng(0).normal(size=(8, 4))

    def everything():
        return (
            bench.select(),
            data.load(Data(str(bench.photos))).pool[:].sum(),
            tsne.places(features).sum(),
        )

    expected = everything()
    for folder in ("files", "embeddings", "geometry", "datasets", "maps"):
        cached = [f for f in (bench.root / "cache" / folder).rglob("*") if f.is_file()]
        assert cached
        for file in cached:
            file.write_bytes(damage(file.read_bytes()))
    assert everything() == expected


def test_a_full_disk_under_the_embeddings_gets_one_line(bench, monkeypatch):
    def tiny_disk(path):
        connection = sqlite3.connect(path)
        connection.execute("PRAGMA max_page_count = 3")
        return connection

    monkeypatch.setattr(embedded, "database", tiny_disk)
    with pytest.raises(UserError, match=r"Cannot keep embeddings in .*disk is full"):
        bench.select()


def test_a_runs_predictions_repeat_without_the_cache_or_with_a_read_only_one(bench, monkeypatch):
    run_here(bench.root / "run", "pretrained", bench.photos, budgets=4, **bench.settings)
    bench.workdir = bench.root / "run"
    flags = {"inputs": bench.photos, "config": None, "overrides": (), "data": None}
    expected = bench.predict(**flags)
    shutil.rmtree(bench.root / "cache")
    # Permissions do not hold for root.
    monkeypatch.setattr(cache.os, "access", lambda path, mode: False)
    assert bench.predict(**flags) == expected
    assert not (bench.root / "cache").exists()


def test_a_run_refuses_other_weights_under_the_name_of_its_own(bench):
    weights = shutil.copytree(bench.settings["weights"], bench.root / "weights")
    settings = bench.settings | {"weights": weights, "budgets": 4}
    rounds = run_here(bench.root / "run", "pretrained", bench.photos, **settings)
    settings["weights"] = weights = weights.rename(bench.root / "moved")
    assert run_here(bench.root / "run", "pretrained", bench.photos, **settings) == rounds
    file = weights / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-4] + bytes(4))
    with pytest.raises(UserError, match="no longer holds the weights"):
        run_here(bench.root / "run", "pretrained", bench.photos, **settings)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8_are_skipped_or_refused_in_one_line(bench, caplog):
    bench.start()
    (bench.root / "new").mkdir()
    for name in ("fine.png", os.fsdecode(b"caf\xe9.png")):
        picture("red", 99).save(bench.root / "new" / name)
    assert list(bench.predict(inputs=bench.root / "new")) == ["fine.png"]
    assert "its name is not UTF-8" in caplog.text
    bench.workdir = bench.root / os.fsdecode(b"caf\xe9")
    with pytest.raises(UserError, match="is not UTF-8"):
        bench.select()
