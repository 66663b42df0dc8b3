"""Life between the rounds of `select` and `predict`."""

import shutil

import numpy as np
import pytest
from helpers import al_jax, overrides
from PIL import Image
from workbench import picture, read, rewrite, tag

from al_jax.errors import UserError


def test_from_a_folder_to_predictions_by_the_command_line(bench):
    work, queries = f"--workdir={bench.workdir}", bench.workdir / "queries.csv"
    first = al_jax(
        "select", work, f"--data={bench.photos}", "--budget=3", *overrides(bench.settings)
    )
    assert first.returncode == 0, first.stderr
    asked = [row["id"] for row in read(queries)]
    assert {bench.truth[id] for id in asked} == {"red", "green", "blue"}

    bench.sheet(queries, asked)
    refused = al_jax("select", work, "--budget=3")
    devices, problem = refused.stderr.splitlines()
    assert (refused.returncode, devices[:12]) == (1, "Computing on")
    assert "3 answer(s) that have not been taken in" in problem

    halves = [f"--labels={bench.sheet(f'{n}.csv', asked[n::2])}" for n in range(2)]
    done = al_jax("predict", work, *halves, "--out=unused.csv", f"--out={bench.root}/p.csv")
    assert "--out was given more than once" in done.stderr
    rows = {row["id"]: row for row in read(bench.root / "p.csv")}
    assert {id: row["label"] for id, row in rows.items()} == bench.truth
    assert {id for id, row in rows.items() if row["source"] == "given"} == set(asked)


def test_a_batch_repeats_until_labels_arrive_whatever_the_names(bench):
    first = bench.select()
    assert bench.select() == first
    (bench.photos / "a").rename(bench.photos / "z")
    assert bench.select() == [id.replace("a/", "z/") for id in first]


def test_duplicates_and_skips_are_not_asked_for_and_blanks_are(bench):
    shutil.copy(bench.photos / "a/00.png", bench.photos / "copy.png")
    Image.open(bench.photos / "a/00.png").save(bench.photos / "same pixels.bmp")
    assert len(bench.select(budget=99)) == 36
    answers = {"copy.png": "red", "b/01.png": "?", "a/02.png": "Skip", "b/03.png": " "}
    left = set(bench.select(budget=99, labels=bench.sheet("a.csv", answers)))
    assert left == set(bench.truth) - {"a/00.png", "b/01.png", "a/02.png"}


def test_corrections_stand_against_blanks_and_old_sheets(bench, caplog):
    id, *_ = bench.start()
    shutil.copy(bench.root / "first.csv", bench.root / "backup.csv")
    assert bench.given(labels=bench.sheet("fix.csv", {id: "Purple"}))[id] == "Purple"
    for old in ("first.csv", "backup.csv", bench.sheet("blank.csv", {id: ""})):
        assert bench.given(labels=bench.root / old)[id] == "Purple"
    assert "The corrections stand" in caplog.text
    # Going back on purpose works, in a new sheet and in an old one.
    assert bench.given(labels=bench.sheet("back.csv", [id]))[id] == bench.truth[id]
    for label in ("pink", "purple"):
        assert bench.given(labels=bench.sheet("fix.csv", {id: label}))[id] == label


def test_a_growing_sheet_gives_only_its_new_rows(bench):
    ids = bench.start()
    bench.given(labels=bench.sheet("fix.csv", {ids[0]: "purple"}))
    more = [id for id in bench.truth if id not in ids][:2]
    expected = {id: bench.truth[id] for id in ids + more} | {ids[0]: "purple"}
    assert bench.given(labels=bench.sheet("first.csv", ids + more)) == expected


def test_labels_follow_files_that_move_go_and_return(bench, caplog):
    moved, gone, *_ = ids = bench.start()
    (bench.photos / moved).rename(bench.photos / "moved.png")
    (bench.photos / gone).rename(bench.root / "away.png")
    given = bench.given(labels=bench.root / "first.csv")
    assert (given["moved.png"], len(given)) == (bench.truth[moved], len(ids) - 1)
    assert "1 labelled image(s) are not in the data" in caplog.text
    (bench.root / "away.png").rename(bench.photos / "back.png")
    assert bench.given()["back.png"] == bench.truth[gone]


def test_an_answer_reaches_an_image_that_moved_after_it_was_asked_for(bench):
    ids = bench.select()
    (bench.photos / ids[0]).rename(bench.photos / "moved.png")
    given = bench.given(labels=bench.sheet("a.csv", ids))
    assert given["moved.png"] == bench.truth[ids[0]]


def test_a_changed_image_has_its_label_set_aside_and_a_tagged_one_keeps_it(bench, caplog):
    changed, tagged, *_ = bench.start()
    picture("red", 99).save(bench.photos / changed)
    tag(bench.photos / tagged)
    given = bench.given(labels=bench.root / "first.csv")
    assert (changed in given, tagged in given) == (False, True)
    assert "1 image(s) have changed" in caplog.text
    assert bench.given(labels=bench.workdir / "set_aside.csv")[changed] == bench.truth[changed]


def test_the_folder_moves_alone_or_with_the_work_directory(bench):
    ids = set(bench.start())
    (together := bench.root / "elsewhere").mkdir()
    bench.workdir = bench.workdir.rename(together / "work")
    bench.photos.rename(together / "photos")
    assert set(bench.given()) == ids
    (together / "photos").rename(bench.root / "renamed")
    with pytest.raises(UserError, match="does not exist"):
        bench.given()
    assert set(bench.given(data=bench.root / "renamed")) == set(bench.given()) == ids

    bench.add("other.png", "red", 99)
    with pytest.raises(UserError, match="none of the images"):
        bench.given(data=bench.photos)
    assert set(bench.given()) == ids


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("a/00.png,red\nnone.png,red", "line 3: 'none.png' is an unknown id"),
        ("a/00.png,red\n\na\\00.png,blue", "line 2 says 'red' and line 4 says 'blue'"),
        ("a/00.png,red\ncopy.png,blue", "a/00.png and its copy copy.png"),
        ("a/00.png,red\n01.png,red", "line 3: '01.png' could be"),
        ("a/00.png,red\nbroken.png,red", "line 3: 'broken.png' is unreadable"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_taken_in(bench, lines, message):
    shutil.copy(bench.photos / "a/00.png", bench.photos / "copy.png")
    bench.add("a/01.png", "red", 99)
    (bench.photos / "broken.png").write_bytes(b"")
    (bench.root / "bad.csv").write_text(f"id,label\n{lines}")
    with pytest.raises(UserError, match=message):
        bench.select(labels=bench.root / "bad.csv")
    assert bench.stored() == {}


def test_ids_and_classes_as_people_type_them(bench):
    bench.add("é.png", "red", 99)
    typed = {"a\\00.png": "Cat", "01.png": "cat ", str(bench.photos / "a/02.png"): "NA"}
    typed |= {"./b/03.png": "007", "e\u0301.png": "7", "C:\\Users\\me\\photos\\a\\04.png": "CAT"}
    assert bench.given(labels=bench.sheet("a.csv", typed)) == {
        **dict.fromkeys(["a/00.png", "b/01.png", "a/04.png"], "Cat"),
        "a/02.png": "NA",
        "b/03.png": "007",
        "é.png": "7",
    }


def test_a_tree_of_copies_gives_labels_and_subfolders_of_the_data_do_not(bench):
    bench.select()
    assert bench.stored() == {}
    for id, folder in {"a/00.png": "red", "b/01.png": "green", "a/02.png": "unsorted"}.items():
        (bench.root / "tree" / folder).mkdir(parents=True)
        shutil.copy(bench.photos / id, bench.root / "tree" / folder / "renamed.png")
    assert bench.given(labels=bench.root / "tree") == {"a/00.png": "red", "b/01.png": "green"}


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("mine.csv", None),
        ("mine.csv", ("id", "label", "sheet")),
        ("mine.csv", ("id", "label", "confidence", "source")),
        ("mine.csv", ("id", "label", "confidence")),
        ("mine.csv", ("id", "label", "source")),
        ("predictions.csv", ("id", "label")),
    ],
)
def test_corrected_predictions_give_only_the_corrections(bench, name, columns):
    ids = bench.start()
    rows = bench.predict()
    wrong, taught = [id for id in rows if id not in ids][:2]
    # The model moves on while the file is being corrected.
    later = {ids[0]: "purple", taught: "purple"}
    bench.predict("later.csv", labels=bench.sheet("more.csv", later))
    rows[wrong]["label"] = "yellow"
    bench.select(labels=rewrite(bench.root / name, rows, columns))
    assert bench.stored() == {id: bench.truth[id] for id in ids} | later | {wrong: "yellow"}


def test_a_correction_can_be_taken_back_but_a_reused_path_adopts_no_guess(bench):
    ids, rows = bench.start(), bench.predict()
    id = next(id for id in rows if id not in ids)
    for label in ("yellow", bench.truth[id]):
        rows[id]["label"] = label
        bench.select(labels=rewrite(bench.root / "mine.csv", rows))
        assert bench.stored()[id] == label
    picture("blue", 99).save(bench.photos / id)
    assert id not in bench.given(labels=rewrite(bench.root / "mine.csv", bench.predict()))


def test_a_spreadsheets_reformatting_of_predictions_is_no_correction(bench):
    names = {"red": "007", "green": "1-2", "blue": "true"}
    given = {id: names[bench.truth[id]] for id in bench.select()}
    rows = bench.predict(labels=bench.sheet("a.csv", given))
    for row in rows.values():
        row["label"] = {"007": "7", "true": "TRUE"}.get(row["label"], row["label"])
    bench.select(labels=rewrite(bench.root / "saved.csv", rows))
    for row in rows.values():
        row["label"] = row["label"].replace("1-2", "2-Jan")
    corrected, other = [id for id in rows if rows[id]["label"] == "2-Jan" and id not in given][:2]
    rows[corrected]["label"] = "TRUE"
    bench.select(labels=rewrite(bench.root / "saved.csv", rows))
    rows[other]["label"] = "7"
    with pytest.raises(UserError, match="'7' looks like the class '007'"):
        bench.select(labels=rewrite(bench.root / "saved.csv", rows))
    assert bench.stored() == given | {corrected: "true"}


def test_a_class_that_is_replaced_throughout_makes_no_labels_of_guesses(bench):
    ids, rows = bench.start(), bench.predict()
    red = [id for id in rows if rows[id]["label"] == "red"]
    changes = dict.fromkeys(red, "crimson") | {red[0]: "blue"}
    with pytest.raises(UserError, match="11 guesses of 'red' have become 'crimson'"):
        bench.select(labels=bench.fill("predictions.csv", changes))
    assert bench.stored().keys() == set(ids)


def test_a_confidence_column_of_ones_own_hides_no_label(bench):
    bench.start()
    rows = {id: row | {"confidence": "0.5"} for id, row in bench.predict().items()}
    sheet = rewrite(bench.root / "own.csv", rows, ("id", "label", "confidence"))
    assert len(bench.given(labels=sheet)) == 36


def test_no_out_overwrites_answers_or_other_files(bench):
    ids = bench.start()
    rows = bench.predict()
    rows[next(id for id in rows if id not in ids)]["label"] = "yellow"
    (bench.root / "notes.csv").write_text("date,weight\n1,2\n")
    kept = [rewrite(bench.root / "predictions.csv", rows), bench.root / "notes.csv"]
    kept.append(bench.sheet("typo.csv", {"none.png": "red"}))
    for path in kept:
        before = path.read_bytes()
        for command in (bench.select, bench.predict):
            with pytest.raises(UserError, match=r"not been taken in|not overwritten"):
                command(out=path.name)
        assert path.read_bytes() == before
    assert "yellow" in {row["label"] for row in bench.predict(labels=kept[0]).values()}


def test_hunting_for_a_rare_class_and_for_one_images_like(bench):
    rare = [f"rare{number}.png" for number in range(4)]
    for seed, id in enumerate(rare):
        bench.add(id, (230, 220, 40), seed)
    picture((230, 220, 40), 50).save(bench.root / "outside.png")
    assert set(bench.select(budget=3, like=rare[0])) == set(rare[1:])
    assert set(bench.select(budget=4, like=bench.root / "outside.png")) == set(rare)
    labels = bench.sheet("a.csv", {rare[0]: "yellow", "a/00.png": "red", "b/01.png": "green"})
    assert set(bench.select(budget=3, more="Yellow", labels=labels)) == set(rare[1:])
    with pytest.raises(UserError, match="Did you mean 'yellow'"):
        bench.select(more="yelow")


def test_audit_labels_measure_and_never_teach(bench):
    taught = bench.start()
    assert bench.evaluate()["accuracy"] is None
    audit = bench.select(budget=10, out="audit.csv", audit=True)
    batch, before = bench.select(budget=8), bench.predict()
    assert not set(audit) & {*taught, *batch}

    answers = {id: bench.truth[id] for id in audit} | dict.fromkeys(audit[:2], "unseen")
    found = bench.evaluate(labels=bench.sheet("audit.csv", answers))
    assert (found["accuracy"], found["audited"], found["labels"]) == (0.8, 10, 6)
    assert found["interval"] == pytest.approx([0.4439, 0.9748], abs=1e-4)
    assert found["recall"]["unseen"]["value"] == 0
    after = bench.predict()
    assert bench.select(budget=8) == batch
    for column in ("label", "confidence"):
        assert all(after[id][column] == before[id][column] for id in after if id not in audit)
    assert after[audit[0]]["label"] == "unseen"


def test_embeddings_serve_as_data_and_their_labels_are_not_read(bench):
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    points = 4 * np.eye(3, 20)[labels] + rng.normal(0, 0.3, (90, 20))
    np.savez(bench.root / "set.npz", train_embeddings=points, train_labels=labels)
    np.save(bench.root / "new.npy", points[:3] + 0.1)
    bench.settings["weights"] = "nobody/has-these"
    asked = bench.select(budget=3, data=bench.root / "set.npz")
    with pytest.raises(UserError, match="two or more classes"):
        bench.predict()
    sheet = bench.sheet("a.csv", {id: "xyz"[int(id) % 3] for id in asked})
    rows = bench.predict(labels=sheet, inputs=bench.root / "new.npy")
    assert [row["label"] for row in rows.values()] == ["x", "y", "z"]
    with pytest.raises(UserError, match="learnt from embeddings"):
        bench.predict(inputs=bench.photos)
