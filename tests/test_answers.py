"""No answer is lost, no guess becomes a label, and no audit label teaches."""

import shutil

import pytest
from workbench import picture, read, rewrite, tag

from al_jax.errors import UserError
from al_jax.project import classes
from al_jax.project.sheets import writing
from al_jax.project.state import RENAME
from al_jax.project.store import LabelStore


def rename(bench, old, new):
    store = LabelStore(bench.workdir / "labels.sqlite")
    with store.transaction() as labels:
        store.add(
            [a._replace(label=new) for a in labels.answers.values() if a.label == old], RENAME
        )


def test_the_latest_answer_stands_in_a_tree_and_in_sheets_of_ones_own(bench, told):
    id, tree = "a/00.png", bench.root / "tree"
    bench.select()
    for label in ("glass", "metal", "glass"):
        shutil.rmtree(tree, ignore_errors=True)
        (tree / label).mkdir(parents=True)
        tag(shutil.copy(bench.photos / id, tree / label), label)
        bench.select(labels=tree)
        assert bench.stored() == {id: label}
    for number, label in enumerate(("metal", "glass", "metal")):
        bench.select(labels=bench.sheet(f"{number}.csv", {id: label}))
        assert bench.stored() == {id: label}
    assert f"{id}: 'glass' is now 'metal'" in told.text
    bench.select(labels=tree)
    assert bench.stored() == {id: "metal"}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda n, line: line.replace(",,", ",red,") + (',"odd' if n == 1 else ","), "quotation"),
        (
            lambda n, line: line.replace(",,", ",red,") + [",", ',"a', ",", ',5"'][n % 4],
            "quotation",
        ),
        (lambda n, line: line + ",red", "column notes"),
    ],
)
def test_answers_that_cannot_be_read_leave_the_sheet_as_it_is(bench, edit, message):
    bench.select(budget=4)
    header, *lines = (sheet := bench.root / "next.csv").read_text().splitlines()
    sheet.write_text(text := "\n".join([f"{header},notes", *map(edit, range(4), lines)]))
    for flags in ({"labels": sheet}, {}):
        with pytest.raises(UserError, match=message):
            bench.select(**flags)
    assert (sheet.read_text(), bench.stored()) == (text, {})


def test_corrections_in_a_column_beside_the_predictions_are_not_overwritten(bench):
    bench.start()
    rows = {id: row | {"": ""} for id, row in bench.predict().items()}
    rows["a/00.png"][""] = "yellow"
    with pytest.raises(
        UserError, match=r"not overwritten.* line 2 has text in the column number 7"
    ):
        bench.predict(labels=rewrite(bench.root / "predictions.csv", rows))


def test_a_label_stays_through_renaming_and_tagging_at_any_time(bench):
    early, late, *_ = ids = bench.select()
    tag(bench.photos / early)
    bench.select(labels=bench.fill("next.csv"), out="other.csv")
    (bench.photos / late).rename(bench.photos / "moved.png")
    bench.given()
    tag(bench.photos / "moved.png")
    assert bench.given().keys() == {*ids, "moved.png"} - {late}


def test_a_correction_of_other_images_leaves_the_pools_of_that_name_alone(bench, told):
    ids = bench.start()
    id = next(id for id in bench.truth if id not in ids)
    (other := bench.root / "other" / id).parent.mkdir(parents=True)
    picture("red", 99).save(other)
    bench.predict(inputs=bench.root / "other")
    assert id not in bench.given(labels=bench.fill("predictions.csv", {id: "yellow"}))
    assert "set aside" not in told.text
    shutil.copy(other, bench.photos / "added.png")
    assert bench.given()["added.png"] == "yellow"


def test_copies_with_other_bytes_are_one_image(bench):
    ids = bench.start()
    id = next(id for id in bench.truth if id not in ids)
    tag(shutil.copy(bench.photos / id, bench.photos / "twin.png"))
    with pytest.raises(UserError, match=f"{id} and its copy twin.png"):
        bench.select(labels=bench.sheet("both.csv", {id: "red", "twin.png": "blue"}))
    for name, label in [(id, "yellow"), ("twin.png", "pink")]:
        given = bench.given(labels=bench.sheet("one.csv", {name: label}))
        assert given[id] == given["twin.png"] == label
    assert "yellow" not in LabelStore(bench.workdir / "labels.sqlite").labels().classes


def test_new_classes_are_named_with_their_near_twins(bench, told):
    ids = list(bench.truth)
    known = dict(zip(ids, ["007", "pitted_surface", "patches", "scratches"], strict=False))
    bench.select(labels=bench.sheet("a.csv", known))
    new = {ids[4]: "pitted surface", ids[5]: "patches, scratches", ids[6]: "crack"}
    bench.select(labels=bench.sheet("b.csv", new))
    assert "'pitted surface', with 1 label(s). Is it the same as 'pitted_surface'?" in told.text
    assert "'patches, scratches', with 1 label(s). Are these several classes?" in told.text
    assert "'crack', with 1 label(s)\n" in told.text
    with pytest.raises(UserError, match="line 2: '7' looks like the class '007'"):
        bench.select(labels=bench.sheet("c.csv", {ids[7]: "7"}))


@pytest.mark.parametrize(
    ("name", "mangled", "others"),
    [
        ("007", ["7"], ["70", "07a"]),
        ("1.10", ["1.1", "1,1"], ["1.11"]),
        ("1E5", ["1.00E+05", "100000"], ["1E6"]),
        ("1-2", ["2-Jan", "02. Jan", "1/2/2027", "01.02.2027", "1月2日", "46389"], ["2-3", "dog"]),
        ("MARCH1", ["1-Mar", "Mar-01"], ["MARCH2"]),
        ("10:30", ["10:30:00"], ["10:45"]),
        ("2024-01-05", ["1/5/2024"], ["2024-02-05"]),
        ("7", [], ["007", "7.0"]),
    ],
)
def test_what_spreadsheets_make_of_class_names(name, mangled, others):
    assert [saved for saved in mangled + others if classes.may_be_same(saved, name)] == mangled


def test_a_sheet_that_was_out_follows_a_rename(bench):
    bench.start()
    guessed = bench.predict()
    ids = bench.select(budget=12)
    rename(bench, "red", "pink")
    rename(bench, "pink", "rose")
    sheets = [str(bench.fill("next.csv")), str(bench.root / "predictions.csv")]
    given = bench.given(labels=sheets)
    assert given == {id: bench.truth[id].replace("red", "rose") for id in given}
    assert len(given) == len(ids) + 6 < len(guessed)


def test_a_copied_project_uses_its_own_images(bench):
    ids = bench.start()
    for name in ("work", "photos"):
        shutil.copytree(bench.root / name, bench.root / "copy" / name)
    bench.workdir, bench.photos = bench.root / "copy/work", bench.root / "copy/photos"
    bench.add("new.png", "red", 99)
    assert "new.png" in bench.predict()
    assert bench.given().keys() == set(ids)


@pytest.mark.parametrize("lose", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_labels_that_are_gone_are_not_replaced_by_none(bench, lose):
    bench.start()
    lose(bench.workdir / "labels.sqlite")
    for _ in range(2):
        with pytest.raises(UserError, match="The labels are gone"):
            bench.select()


def test_tagging_or_editing_audit_images_leaves_the_audit_as_it_was(bench):
    bench.start()
    audit = bench.select(budget=8, out="audit.csv", audit=True)
    before = bench.evaluate(labels=bench.fill("audit.csv"))
    for id in audit[:3]:
        tag(bench.photos / id)
    assert bench.evaluate() == before
    for seed, id in enumerate(audit[2:5]):
        bench.add(id, bench.truth[id], 100 + seed)
    assert not set(audit) & set(bench.select(budget=99))
    assert len(read(bench.workdir / "set_aside.csv")) == 3
    assert bench.evaluate(labels=bench.workdir / "set_aside.csv") == before


def test_no_audit_sheet_is_out_without_its_record(bench, monkeypatch):
    bench.start()

    def disk_is_full(*arguments):
        raise UserError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(LabelStore, "add_record", disk_is_full)
        with pytest.raises(UserError, match="disk is full"):
            bench.select(out="audit.csv", audit=True)
    assert not (bench.root / "audit.csv").exists()


def test_an_audit_of_everything_can_be_undone_and_its_answers_still_never_teach(bench, capsys):
    bench.predict(labels=bench.sheet("first.csv", list(bench.truth)[:6]))
    audit = bench.select(budget=99, out="audit.csv", audit=True)
    assert bench.select() == []
    assert "`select --audit --budget=0` returns them" in capsys.readouterr().out
    bench.call("select", audit=True, budget=0)
    assert len(bench.select(budget=99)) == 30
    found = bench.evaluate(labels=bench.fill("audit.csv", {audit[0]: "red"}))
    assert (found["labels"], found["audited"]) == (6, 1)


def test_a_file_of_ours_is_known_as_untouched_with_no_record_of_it(bench):
    bench.start()
    rows, path = bench.predict(), bench.root / "predictions.csv"
    writing.require_replaceable(path, {})
    labels = {id: row["label"] for id, row in rows.items()}
    with pytest.raises(UserError, match="line 2 says 'yellow'"):
        writing.require_replaceable(bench.fill("predictions.csv", {"a/00.png": "yellow"}), labels)
