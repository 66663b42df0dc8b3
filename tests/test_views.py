"""The views of an image, how they are weighed, and typicality."""

import functools
import pickle
import shutil

import jax
import numpy as np
import pytest
from helpers import overrides
from numpy.lib.recfunctions import repack_fields
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from workbench import picture

import al_jax
from al_jax.data.images import Images, as_records
from al_jax.engine import config_loader
from al_jax.errors import UserError
from al_jax.learners import GraphLearner, typicality
from al_jax.learners.graph import head, weighing
from al_jax.models import patches

WIDTH, PATCHES = 48, 64


@functools.cache
def inspected(count=300):
    """Parts of a few designs, a fifth with a flaw in two patches that the class token misses."""
    rng = np.random.default_rng(0)
    materials, flaw = rng.normal(size=(3, WIDTH)), rng.normal(size=WIDTH)
    designs, places = rng.normal(size=(4, WIDTH)), rng.integers(0, PATCHES - 1, count)
    labels = (np.arange(count) % 5 == 0).astype(int)
    tokens = materials[rng.integers(0, 3, (count, 1 + PATCHES))]
    for row in np.flatnonzero(labels):
        tokens[row, 1 + places[row] :][:2] = flaw
    tokens += 0.3 * rng.normal(size=tokens.shape)
    embeddings = 3 + designs[rng.integers(0, 4, count)] + rng.normal(size=(count, WIDTH))
    fields = jax.device_get(jax.jit(jax.vmap(patches.summarise))(np.float32(tokens)))
    return as_records({"embedding": np.float32(embeddings), **fields}), labels, places, tokens


def taught(records, labels, budgets):
    learner, rows = GraphLearner(config_loader.load("pretrained"), Images.of(records), 2), []
    for budget in budgets:
        needs = {"embeddings", "probabilities"} if rows else {"embeddings"}
        evidence = learner.score(learner.pool, needs)
        rows += list(
            al_jax.select(budget=budget, strategy="even_herding", labelled=rows, **evidence)
        )
        learner.set_labels(np.array(rows), labels[rows])
        learner.fit()
    return learner, rows


def test_the_summary_follows_its_formulas():
    records, _, _, tokens = inspected()
    unit = tokens[0, 1:] / np.linalg.norm(tokens[0, 1:], axis=1, keepdims=True)
    centred = unit - unit.mean(axis=0)
    ridge = patches.ODD_RIDGE * np.square(centred).sum(axis=1).mean()

    def unexplained(row):
        others = np.delete(centred, row, axis=0)
        return centred[row] @ np.linalg.solve(
            others.T @ others + ridge * np.eye(WIDTH), centred[row]
        )

    oddest = np.argsort([unexplained(row) for row in range(PATCHES)])[-3:]
    np.testing.assert_allclose(records["odd"][0], unit[oddest].mean(axis=0), atol=1e-5)
    (centres,), (shares,) = patches.regions_of(records[:1])
    np.testing.assert_allclose(shares @ centres, unit.mean(axis=0), atol=2e-3)


@pytest.mark.parametrize(("width", "siglip"), [(384, 768), (768, 0)])
def test_an_image_takes_at_most_16_kb(width, siglip):
    assert patches.record_type(width, 256).itemsize + 4 * siglip <= 16_000


def test_flaws_that_the_class_token_misses_are_asked_about_learnt_and_shown():
    records, labels, places, _ = inspected()
    learner, rows = taught(records[:200], labels, [6, 6])
    blind, _ = taught(records["embedding"][:200], labels, [6, 6])

    def accuracy(learner, inputs):
        guesses = learner.score(Images.of(inputs), {"probabilities"})["probabilities"].argmax(1)
        return balanced_accuracy_score(labels[200:], guesses)

    assert labels[rows[:6]].any()
    assert accuracy(learner, records[200:]) > 0.95
    assert accuracy(blind, records["embedding"][200:]) < 0.65
    assert "embedding" not in learner.view_weights()
    for row in (0, 5, 10):
        assert learner.heat_map(row, labels[:200]).argmax() - places[row] in (0, 1)


def test_varied_images_cost_no_other_view_until_the_labels_call_for_one():
    records, labels, *_ = inspected()
    records = records.copy()
    records["embedding"] -= 3
    assert taught(records, labels, [])[0].view_weights() == {"embedding": 1}
    assert "embedding" not in taught(records, labels, [40])[0].view_weights()


def test_the_evidence_is_a_gaussian_likelihood_at_its_best_scale():
    rng, labels = np.random.default_rng(0), np.arange(9) % 2
    kernels = [points @ points.T / 4 for points in rng.normal(size=(2, 9, 4))]

    def best(kernel):
        normals = (stats.multivariate_normal(cov=s * head.ridged(kernel)) for s in scales)
        return max(normal.logpdf(labels - 0.5) for normal in normals)

    scales, ours = np.geomspace(0.01, 100, 400), [weighing.log_evidence(k, labels) for k in kernels]
    assert ours[0] - ours[1] == pytest.approx(best(kernels[0]) - best(kernels[1]), abs=0.01)


def test_typicality_is_a_share_of_the_pool_and_finds_a_new_kind():
    rng, kinds = np.random.default_rng(0), np.arange(900) % 3
    points = np.float32(5 * np.eye(4, 32)[[*kinds, *[3] * 50]] + rng.normal(size=(950, 32)))
    reference = typicality.reference(Images.of(points[:600]), lambda images: images[:])
    shares = reference.typicality(points)
    np.testing.assert_allclose(np.sort(shares[:600]), np.arange(1, 601) / 600, atol=0.004)
    assert abs(shares[600:900].mean() - 0.5) < 0.05
    assert roc_auc_score(np.arange(350) < 300, shares[600:]) > 0.98


def test_a_kind_never_seen_is_marked_in_predictions_and_exports(bench, capsys):
    bench.start()
    (new := bench.root / "new").mkdir()
    picture((250, 250, 250), 0).save(new / "white.png")
    shutil.copy(bench.photos / "a/00.png", new / "known.png")
    pool, rows = bench.predict(), bench.predict("new.csv", inputs=new)
    assert "1 image(s) are more unusual than 99%" in capsys.readouterr().out
    assert float(rows["white.png"]["typicality"]) == 0
    assert rows["known.png"]["typicality"] == pool["a/00.png"]["typicality"]
    bench.call("export", out=bench.root / "model")
    (known,) = pickle.loads(
        pickle.dumps(al_jax.load(bench.root / "model").predict(new / "known.png"))
    )
    assert known.typicality == pytest.approx(float(pool["a/00.png"]["typicality"]), abs=1e-4)
    assert len(known) == 2


def test_every_view_goes_through_files_and_exports(bench, monkeypatch, caplog):
    shares = dict.fromkeys(("embedding", "middle", "texture", "odd", "rare"), 0.2)
    monkeypatch.setattr(weighing, "weigh", lambda *_: shares)
    bench.call("embed", out=bench.root / "set.npz")
    bench.start()
    work = al_jax.Project(bench.workdir)
    expected = {row.id: row.confidence for row in work.predict() if row.source == "model"}
    assert work.view_weights() == shares
    assert work.heat_map("a/00.png").shape == (2, 2)
    work.export(bench.root / "model")
    model = al_jax.load(bench.root / "model")
    ours = [each.confidence for each in model.predict([bench.photos / id for id in expected])]
    assert ours == pytest.approx(list(expected.values()), abs=2e-4)
    from_file = {row.id: row.confidence for row in work.predict(bench.root / "set.npz")}
    assert {id: from_file[id] for id in expected} == pytest.approx(expected, abs=2e-4)

    stored = dict(np.load(bench.root / "set.npz"))
    bare = [each.label for each in model.predict(stored["train_embeddings"])]
    assert bare == [bench.truth[id] for id in stored["train_ids"]]
    assert "less accurate" in caplog.text
    np.savez(bench.root / "cut.npz", **stored | {"train_views": stored["train_views"][1:]})
    with pytest.raises(UserError, match="Take the same rows"):
        work.predict(bench.root / "cut.npz")


def test_a_work_directory_keeps_to_one_view_until_it_is_told_otherwise(bench):
    bench.settings["graph.views"] = False
    bench.start()
    del bench.settings["graph.views"]
    bench.select(config="pretrained", overrides=overrides(bench.settings))
    assert al_jax.Project(bench.workdir).workspace.pool.inputs.fields == ("embedding",)
    assert (
        "odd"
        in al_jax.Project(
            bench.workdir, settings={"graph.views": True}
        ).workspace.pool.inputs.fields
    )


def test_the_users_own_embeddings_are_one_more_view(bench):
    # The classes are the two folders, which the pictures do not show.
    ids, rng = list(bench.truth), np.random.default_rng(0)
    vectors = 8 * np.eye(2, 5)[[int(id[0] == "b") for id in ids]] + rng.normal(size=(36, 5))
    own = bench.root / "own.npz"
    np.savez(own, ids=[str(bench.photos / id) for id in ids[::-1]], embeddings=vectors[::-1])
    bench.select(embeddings=own, labels=bench.sheet("a.csv", {id: id[0] for id in ids[:12]}))
    assert all(row["label"] == id[0] for id, row in bench.predict().items())
    new = bench.predict(inputs=bench.photos, embeddings=own)
    assert all(row["label"] == id[0] for id, row in new.items())
    model = al_jax.Project(bench.workdir).export(bench.root / "model")
    assert model.predict(bench.photos / ids[21], embeddings=vectors[21])[0].label == "b"
    for without in (
        lambda: model.predict(bench.photos / ids[0]),
        lambda: bench.predict(inputs=bench.photos),
    ):
        with pytest.raises(UserError, match="relies on your own embeddings"):
            without()
    for arrays, message in [
        ({"ids": ids[1:], "embeddings": vectors[1:]}, "no embedding for 1 image"),
        ({"ids": [ids[1], *ids[1:]], "embeddings": vectors}, "two embeddings"),
        ({"ids": ids, "embeddings": vectors * np.nan}, "NaN"),
        ({"embeddings": vectors}, "must be an .npz with `ids`"),
    ]:
        np.savez(bench.root / "bad.npz", **arrays)
        with pytest.raises(UserError, match=message):
            bench.select(embeddings=bench.root / "bad.npz")
    assert al_jax.Project(bench.workdir).view_weights() == {"own": 1}
    assert "own" not in al_jax.Project(bench.workdir, embeddings="").view_weights()


def test_a_project_that_has_seen_only_sound_parts_asks_about_a_flaw(tmp_path):
    records, labels, *_ = inspected()
    views = repack_fields(records[list(patches.record_type(1, 1).names[1:])])
    np.savez(tmp_path / "set.npz", train_embeddings=records["embedding"], train_views=views)
    work = al_jax.Project(tmp_path / "work", tmp_path / "set.npz")
    work.add_labels({1: "sound", 2: "sound"})
    assert labels[np.array(work.select(2), int)].any()
