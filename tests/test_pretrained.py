"""DINOv2, its cache, the graph learner, and exported classifiers."""

import json
import shutil
import unicodedata

import numpy as np
import pytest
from helpers import ACTIVEMATCH, DIVERSITY, overrides, run_here, softmax
from PIL import Image
from safetensors.numpy import load_file
from scipy import special
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from workbench import picture

import al_jax
from al_jax.cli import Arguments, evaluate, export
from al_jax.config import update
from al_jax.data.images import Images
from al_jax.engine import config_loader
from al_jax.errors import UserError
from al_jax.learners import resolve
from al_jax.learners.graph.learner import GraphLearner
from al_jax.learners.network.learner import NetworkLearner
from al_jax.models import pretrained
from al_jax.models.encoder import Encoder


def plain_dinov2(stored, image):
    """The published network, token by token, for an image of the size that it was stored for."""

    def layer(name, x):
        weight, bias = stored[f"{name}.weight"], stored[f"{name}.bias"]
        if weight.ndim > 1:
            return x @ weight.reshape(len(weight), -1).T + bias
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(
            x.var(-1, keepdims=True) + 1e-6
        ) * weight + bias

    image = ((image / 255 - pretrained.IMAGENET_MEAN) / pretrained.IMAGENET_STD).transpose(2, 0, 1)
    patches = [
        image[:, y : y + 14, x : x + 14].ravel() for y in range(0, 70, 14) for x in range(0, 70, 14)
    ]
    x = layer("embeddings.patch_embeddings.projection", np.array(patches))
    x = (
        np.concatenate([stored["embeddings.cls_token"][0], x])
        + stored["embeddings.position_embeddings"][0]
    )
    for block in ("encoder.layer.0", "encoder.layer.1"):
        normed = layer(f"{block}.norm1", x)
        parts = [
            np.split(layer(f"{block}.attention.attention.{n}", normed), 2, 1)
            for n in ("query", "key", "value")
        ]
        heads = np.hstack([softmax(q @ k.T / 8) @ v for q, k, v in zip(*parts, strict=True)])
        x = (
            x
            + layer(f"{block}.attention.output.dense", heads)
            * stored[f"{block}.layer_scale1.lambda1"]
        )
        hidden = layer(f"{block}.mlp.fc1", layer(f"{block}.norm2", x))
        x = (
            x
            + layer(f"{block}.mlp.fc2", hidden * special.ndtr(hidden))
            * stored[f"{block}.layer_scale2.lambda1"]
        )
    return layer("layernorm", x[0])


def test_dinov2_computes_the_published_network(bench, dinov2_weights):
    settings = bench.settings | {"weights": str(dinov2_weights), "data.image_size": 70}
    encoder = Encoder(resolve(update(config_loader.load("pretrained"), settings)))
    image = np.random.default_rng(0).integers(0, 256, (70, 70, 3), np.uint8)
    ((_, ours),) = encoder.map(lambda _: image, [0])
    expected = plain_dinov2(load_file(dinov2_weights / "model.safetensors"), image)
    np.testing.assert_allclose(ours["embedding"], expected, atol=1e-4)


def test_an_interrupted_pass_goes_on_and_only_new_content_is_embedded(bench, monkeypatch):
    done, real = [], Encoder.map

    def counted(self, decode, items):
        for pair in real(self, decode, items):
            done.append(pair)
            yield pair
            if len(done) == 10:
                raise KeyboardInterrupt

    monkeypatch.setattr(Encoder, "map", counted)
    with pytest.raises(KeyboardInterrupt):
        bench.select()
    bench.select()
    assert len(done) == 36
    bench.add("new.png", "red", 98)
    bench.add("a/00.png", "red", 99)
    bench.select(data=bench.photos.rename(bench.root / "moved"))
    assert len(done) == 38


def test_embed_writes_every_image_and_labels_only_when_asked(bench, caplog):
    (bench.photos / "cut.png").write_bytes((bench.photos / "a/00.png").read_bytes()[:200])
    bench.call("embed", out=bench.root / "plain.npz")
    bench.call(
        "embed", out=bench.root / "set.npz", labels=bench.sheet("a.csv", list(bench.truth)[:30])
    )
    plain, labelled = np.load(bench.root / "plain.npz"), np.load(bench.root / "set.npz")
    assert sorted(plain) == ["train_embeddings", "train_ids", "train_views"]
    assert plain["train_ids"].tolist() == sorted(bench.truth)
    assert plain["train_embeddings"].shape == (36, 128)
    assert "Skipped 1 unreadable" in caplog.text
    found = dict(zip(labelled["train_ids"], labelled["train_labels"], strict=True))
    assert found == dict.fromkeys(bench.truth, "") | dict(list(bench.truth.items())[:30])
    assert (
        run_here(bench.root / "run", "pretrained", bench.root / "set.npz", budgets=3)[0]["accuracy"]
        == 1
    )


def test_an_experiment_on_frozen_embeddings_resumes_evaluates_and_exports(bench, capsys):
    for id, colour in bench.truth.items():
        (bench.root / "set" / colour).mkdir(parents=True, exist_ok=True)
        shutil.copy(bench.photos / id, bench.root / "set" / colour)

    def run(name, budgets):
        return run_here(
            bench.root / name, "pretrained", bench.root / "set", budgets=budgets, **bench.settings
        )

    run("resumed", (3, 2))
    assert run("resumed", (3, 2, 2)) == run("whole", (3, 2, 2))
    capsys.readouterr()
    evaluate.main(Arguments(str(bench.root / "whole"), round=0))
    assert json.loads(capsys.readouterr().out)["accuracy"] == 1
    export.main(Arguments(str(bench.root / "whole"), out=str(bench.root / "model")))
    assert al_jax.load(bench.root / "model").predict(picture("blue", 99))[0].label == "blue"


def test_an_export_that_was_stopped_can_be_repeated(bench, monkeypatch):
    bench.start()
    bench.call("export", out=bench.root / "model")
    for writer in ("write_json", "write_atomically"):
        with monkeypatch.context() as patch:
            patch.setattr(f"al_jax.classifier.{writer}", None)
            with pytest.raises(TypeError):
                bench.call("export", out=bench.root / "model")
        with pytest.raises(ValueError, match="no classifier"):
            al_jax.load(bench.root / "model")
        bench.call("export", out=bench.root / "model")
    assert al_jax.load(bench.root / "model").classes == ["blue", "green", "red"]


def test_an_export_stands_alone_and_agrees_with_predict(bench, dinov2_weights):
    bench.settings["weights"] = shutil.copytree(dinov2_weights, bench.root / "weights")
    bench.start()
    rows = bench.predict(inputs=bench.photos)
    bench.call("export", out=bench.root / "model")
    for needless in (bench.workdir, bench.root / "weights", bench.root / "cache"):
        shutil.rmtree(needless)
    assert str(bench.root) not in (bench.root / "model/classifier.json").read_text()

    model, paths = al_jax.load(bench.root / "model"), [bench.photos / id for id in rows]
    found = model.predict(paths)
    assert [label for label, _ in found] == [row["label"] for row in rows.values()]
    assert [c for _, c in found] == pytest.approx(
        [float(r["confidence"]) for r in rows.values()], abs=2e-4
    )
    image = Image.open(paths[5])
    pixels = np.asarray(image)
    for form in (
        str(paths[5]),
        image,
        pixels,
        pixels[None],
        [pixels / 255],
        [np.uint16(pixels) * 257],
    ):
        assert model.predict(form) == [found[5]]
    # As wide as an embedding is long.
    grey = np.resize(pixels[..., 0], (20, 128))
    assert model.predict(grey) == model.predict(grey / 255) == model.predict([grey])
    assert len(model.predict(np.random.default_rng(0).normal(size=(20, 128)))) == 20
    assert model.predict([]) == []
    for bad, message in [
        ("none.png", "none.png"),
        ([pixels - 128.0], "usual scale"),
        (np.zeros((2, 5)), "128 values"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(bad)
    with pytest.raises(ValueError, match="no classifier"):
        al_jax.load(bench.photos)
    with pytest.raises(UserError, match="must name a folder"):
        bench.call("export", out=bench.root / "labels.csv")


@pytest.mark.parametrize("config", ["digits", "activematch_digits", "finetune"])
def test_a_person_is_the_oracle_for_a_network_too(bench, config, monkeypatch):
    tiny = {"digits": DIVERSITY, "activematch_digits": ACTIVEMATCH}.get(config, bench.settings)
    bench.config = config
    bench.settings = tiny | {
        "budgets": (6, 4),
        "steps": 12,
        "finetune_steps": 12,
        "augment.operations": 0,
    }
    starts, real = [], NetworkLearner.train
    monkeypatch.setattr(
        NetworkLearner,
        "train",
        lambda self, until: (starts.append(self.step), real(self, until))[1],
    )

    labelled = [*bench.select(budget=3), "a/00.png", "b/01.png", "a/02.png"]
    starts.clear()
    batch = bench.select(labels=bench.sheet("a.csv", labelled))
    assert bench.select() == batch
    assert not set(batch) & set(labelled)
    rows = bench.predict(labels=bench.sheet("b.csv", batch))
    assert starts == [0, 12]

    bench.call("export", out=bench.root / "model")
    id = next(id for id, row in rows.items() if row["source"] == "model")
    model = al_jax.load(bench.root / "model")
    assert (model.config.balance.batches, model.config.balance.alignment) == (True, 0.5)
    (found,) = model.predict(bench.photos / id)
    assert found == (rows[id]["label"], pytest.approx(float(rows[id]["confidence"]), abs=2e-4))
    assert model.predict([bench.photos / other for other in rows])[list(rows).index(id)] == found
    if config == "digits":
        bench.predict(labels=bench.sheet("c.csv", {batch[0]: "purple"}))
        assert starts == [0, 12, 0]


def test_what_a_learner_cannot_use_is_refused_before_it_is_remembered(bench):
    for setting, message in [
        ("strategy=consistency", "under augmentation"),
        ("weights=/none", "do not exist"),
        ("data.pool_size=10", "a project takes all 36 images"),
    ]:
        with pytest.raises(UserError, match=message):
            bench.select(overrides=(*overrides(bench.settings), f"--config.{setting}"))
    assert not bench.workdir.exists()


def fitted(points, rows, labels, **settings):
    config = update(config_loader.load("pretrained"), settings)
    learner = GraphLearner(
        config, Images(np.float32(points), np.arange(len(points))), labels.max() + 1
    )
    if isinstance(rows, int):
        rows = al_jax.select(
            budget=rows, strategy=config.initial, **learner.score(learner.pool, {"embeddings"})
        )
    learner.set_labels(rows, labels[rows])
    learner.fit()
    return rows, lambda new: learner.score(Images(new, np.arange(len(new))), {"probabilities"})[
        "probabilities"
    ]


@pytest.mark.parametrize("size", [20_000, 600])
def test_unlabelled_digits_help_and_confidence_is_honest(size):
    points, labels = load_digits(return_X_y=True)
    test = np.arange(len(points)) % 4 == 0
    rows, classify = fitted(points[~test], 30, labels[~test], **{"graph.size": size})
    found = classify(points[test])
    accuracy = np.mean(found.argmax(axis=1) == labels[test])
    plain = LogisticRegression(max_iter=999).fit(points[~test][rows], labels[~test][rows])
    assert accuracy > max(0.88, plain.score(points[test], labels[test]))
    # With three labels a class, it errs on the side of doubt.
    assert -0.12 < found.max(axis=1).mean() - accuracy < 0.03


def test_one_wild_embedding_changes_no_other_prediction():
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    points = 6 * np.eye(3, 16)[labels] + rng.normal(size=(300, 16))
    wild = np.vstack([points, np.full((1, 16), 1e20)])
    found = [
        fitted(each, np.arange(6), np.arange(len(each)) % 3)[1](points) for each in (points, wild)
    ]
    np.testing.assert_allclose(*found, atol=0.02)


def test_settings_that_play_no_part_are_named(bench, caplog):
    bench.settings |= {"steps": 5, "data.test_size": 5}
    bench.select()
    assert "Not used by method=graph: steps." in caplog.text
    assert "Not used outside an experiment: data.test_size." in caplog.text


def test_eval_scores_the_held_out_part_and_names_any_overlap(bench, caplog):
    accented = {"red": "rosé", "green": "green", "blue": "blue"}
    ids = list(bench.truth)
    bench.select(labels=bench.sheet("a.csv", {id: accented[bench.truth[id]] for id in ids[:6]}))
    for number, id in enumerate(ids[:12]):
        name = unicodedata.normalize("NFD", accented[bench.truth[id]])
        (folder := bench.root / "set" / ("train", "val")[number > 3] / name).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(bench.photos / id, folder)
    found = bench.evaluate(inputs=bench.root / "set")
    assert (found["images"], found["also_in_training"], found["class_accuracy"]["rosé"]) == (
        8,
        2,
        1,
    )
    assert "2 of these 8 images were also used in training" in caplog.text


def test_rare_classes_are_found_and_not_outvoted():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(4), [900, 300, 30, 8])
    points = 6 * np.eye(4, 32)[labels] + rng.normal(size=(len(labels), 32))
    guesses = fitted(points, 12, labels)[1](points).argmax(axis=1)
    assert min(np.mean(guesses[labels == label] == label) for label in range(4)) > 0.85


@pytest.mark.parametrize(
    "points", [np.ones((9, 4)), np.eye(2), np.arange(5.0)[:, None], 1e20 * np.eye(3)]
)
def test_degenerate_pools_give_probabilities(points):
    found = fitted(points, np.arange(2), np.arange(len(points)) % 2)[1](points)
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-5)
