"""SigLIP 2: classes that are named ahead, and search by words."""

import shutil

import numpy as np
import pytest
from browser import Site, press, shown
from playwright.sync_api import expect
from workbench import COLOURS, write_siglip_weights

import al_jax
from al_jax.errors import UserError
from al_jax.models.text import TextEncoder
from al_jax.project import names


def test_texts_are_embedded_alike_in_any_batch_and_from_the_cache(tmp_path, monkeypatch):
    weights, texts = str(write_siglip_weights(tmp_path)), ["red", "Type_B", *"abc", "blue " * 99]
    together = TextEncoder(weights).embed(texts)
    assert np.ptp(together[:2], axis=0).max() > 1e-3
    (alone,) = TextEncoder(weights).encode(["this is a photo of type b."])
    np.testing.assert_allclose(together[1], alone / np.linalg.norm(alone), atol=1e-5)
    monkeypatch.setattr(TextEncoder, "encode", None)
    np.testing.assert_array_equal(TextEncoder(weights).embed(texts), together)


def test_telling_names_predict_before_any_label_and_labels_overrule_them(reader):
    rows = reader.predict(classes="red, green,blue")
    assert {id: row["label"] for id, row in rows.items()} == reader.truth
    assert reader.truth[reader.select(1, more="green")[0]] == "green"
    reader.call("export", out=reader.root / "model")

    swap = {"red": "green", "green": "red", "blue": "blue"}
    swapped = {id: swap[colour] for id, colour in reader.truth.items()}
    rows = reader.predict(labels=reader.sheet("a.csv", dict(list(swapped.items())[:9])))
    assert {id: row["label"] for id, row in rows.items()} == swapped

    (reader.root / "model.safetensors").unlink()
    shutil.rmtree(reader.root / "cache")
    model = al_jax.load(reader.root / "model")
    labels = [each.label for each in model.predict([reader.photos / id for id in reader.truth])]
    assert labels == list(reader.truth.values())


def test_names_that_mean_nothing_change_nothing(reader, told, monkeypatch):
    monkeypatch.setattr(names, "SAMPLE", 6)
    codes = dict(zip(COLOURS, ("type A", "type B", "type C"), strict=True))
    answers = {id: codes[colour] for id, colour in list(reader.truth.items())[:6]}
    before = reader.predict(labels=reader.sheet("a.csv", answers))
    assert reader.predict(classes="type a,type B,type C,type D") == before
    assert "do not tell these images apart" in told.text
    assert "text" not in al_jax.Project(reader.workdir).workspace.pool.inputs.fields


def test_named_classes_keep_their_places_through_labels_renames_and_undo(bench):
    bench.settings["text.weights"] = ""
    bench.select(classes='Red,"b, c",green')
    work = al_jax.Project(bench.workdir)

    def slots():
        fresh = al_jax.Project(bench.workdir, classes=["Red", "b, c", "green"]).workspace.store
        assert fresh.labels().slots == work.workspace.store.labels().slots
        return fresh.labels().slots

    work.undo(work.answer("b/01.png", "green"))
    work.add_labels({"a/00.png": "red", "a/02.png": "blue"})
    assert slots() == ["Red", "b, c", "green", "blue"]
    renaming = work.rename_class("Red", "rose")
    assert slots() == ["rose", "b, c", "green", "blue"]
    work.undo(renaming)
    assert slots() == ["Red", "b, c", "green", "blue"]
    assert work.summary().classes == ["Red", "blue"]
    for classes, message in [(["a", "A"], "twice"), (["a", "skip"], "cannot be"), ("a,b", "list")]:
        with pytest.raises(UserError, match=message):
            al_jax.Project(bench.workdir, classes=classes)


def test_like_takes_words_but_not_a_mistyped_id(reader):
    assert {reader.truth[id] for id in reader.select(5, like="blue")} == {"blue"}
    for slip in ("a/99", "99.png", "99"):
        with pytest.raises(UserError, match="unknown id"):
            reader.select(like=slip)


def test_the_page_offers_named_classes_words_and_evidence(reader, page):
    reader.select(classes="blue,red,green")
    site = Site(reader)
    try:
        page.goto(site.address)
        first = shown(page)
        expect(page.locator("#suggestion")).to_contain_text(reader.truth[first])
        press(page, "2")
        assert reader.stored() == {first: "red"}
        page.keyboard.press("Shift+ArrowUp")
        expect(page.locator("#overlay")).to_be_visible()

        page.fill("#words", "green")
        page.keyboard.press("Enter")
        page.locator("#mode:visible, #toast:has-text('Found')").first.wait_for()
        press(page, "ArrowRight")
        expect(page.locator("#mode")).to_contain_text("Images of “green”")
        assert reader.truth[shown(page)] == "green"
        press(page, "ArrowUp")
        expect(page.locator("#overlay")).to_be_hidden()
    finally:
        site.close()
