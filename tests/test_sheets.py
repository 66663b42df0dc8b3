import csv
import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest

from al_jax.errors import UserError
from al_jax.project import classes
from al_jax.project.sheets import csv_files, label_studio, reading
from al_jax.project.sheets.sheet import Hints


def read(tmp_path, content, name="labels.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(row.id, row.label) for row in reading.read(tmp_path / name, Hints()).rows]


def awkward(rng):
    return "".join(rng.choice(list("ab7 ,;\t\"'=+-@é花\n"), rng.integers(1, 6)))


@pytest.mark.parametrize("seed", range(40))
def test_sheets_as_people_save_them(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = [
        (f"{awkward(rng)}{n}.png", rng.choice(["NA", "007", "a, b", "花", ""])) for n in range(5)
    ]
    order, delimiter = rng.permutation(3), str(rng.choice(list(",;\t")))
    table = [[rng.choice(["id", " ID "]), rng.choice(["label", "Label "]), "notes"]]
    table += [[csv_files.escape(id), label, awkward(rng)] for id, label in rows]
    table = [[cells[column] for column in order] for cells in table]
    table.insert(rng.integers(1, 6), [""] * rng.integers(4))
    title = [["Batch 3, by id"], []][: rng.integers(3)]
    writer = csv.writer(
        text := io.StringIO(), delimiter=delimiter, lineterminator="\r\n"[rng.integers(2) :]
    )
    writer.writerows(title + table)
    assert read(tmp_path, text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig"]))) == rows


@pytest.mark.parametrize("seed", range(40))
def test_what_we_write_is_no_formula_and_reads_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = [(awkward(rng) + "x", classes.tidy(awkward(rng))) for _ in range(20)]
    written = csv_files.write(("id", "label"), rows)
    assert read(tmp_path, written) == rows
    for cells in csv.reader(io.StringIO(written.decode("utf-8-sig"))):
        assert not any(
            cell.lstrip().startswith(tuple("=+-@")) for cell in cells if cell.strip("-7")
        )


def test_only_formulas_are_escaped():
    assert csv_files.write(["007", "-1", "it's", "'a", "=A1"], []) == b"007,-1,it's,'a,'=A1\r\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.png,cat\n", "no header row"),
        ("id,label,Label\n", "two columns are named label"),
        ("id,label\na.png,cat, black\n", "line 2 has more cells"),
        ('id,label\n\na.png,"cat\nb.png,dog\n', "line 3: .* quotation mark"),
        ("id,label\na.png,c\0t\n", "control character"),
        (
            'annotation_id,id,choice\n1,1,"{""choices"": ["\n',
            "line 2: its choice is not whole JSON",
        ),
        ("id,label\na.png,#N/A\n", "a formula's error"),
    ],
)
def test_an_unclear_sheet_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def annotation(*names, cancelled=False):
    result = {"from_name": "choice", "type": "choices", "value": {"choices": list(names)}}
    return {"was_cancelled": cancelled, "result": [result]}


def test_label_studio_answers_come_back_without_guesses_or_disputes(bench, caplog):
    bench.call("select", budget=6, out=bench.root / "tasks.json")
    tasks = json.loads((bench.root / "tasks.json").read_text())
    ids = [task["data"]["sample_id"] for task in tasks]
    assert tasks[0].keys() == {"data"}
    assert tasks[0]["data"]["image"] == f"/data/local-files/?d=photos/{ids[0]}"

    typed = {"result": [{"from_name": "new_class", "type": "textarea", "value": {"text": ["new"]}}]}
    tasks[0]["annotations"] = [
        annotation("cat"),
        annotation("Cat"),
        annotation("dog", cancelled=True),
    ]
    tasks[1]["annotations"] = [annotation("cat"), annotation("dog")]
    tasks[2] |= {"annotations": [], "predictions": [annotation("cat")]}
    tasks[3]["annotations"] = [typed]
    for task, address in [
        (tasks[4], tasks[4]["data"]["image"]),
        (tasks[5], f"/data/upload/3/0a1b2c3d-{ids[5][2:]}"),
    ]:
        task |= {"data": {"image": address}, "annotations": [annotation("dog")]}
    (bench.root / "export.json").write_text(json.dumps(tasks))
    bench.select(labels=bench.root / "export.json")
    assert bench.stored() == {ids[0]: "cat", ids[3]: "new", ids[4]: "dog", ids[5]: "dog"}
    assert "1 image(s) whose answers disagree" in caplog.text


def test_label_studios_csv_export(tmp_path):
    header = '"annotation_id","annotator","choice","id","image","new_class","sample_id"\n'
    rows = '7,1,"cat",1,"x","","a.png"\n8,1,"",2,"x","dog","b.png"\n9,1,"",3,"x","","c.png"\n'
    rows += '10,1,"{""choices"": [""cat"", ""dog""]}",4,"x","","d.png"\n'
    expected = [("a.png", "cat"), ("b.png", "dog"), ("d.png", "cat"), ("d.png", "dog")]
    assert read(tmp_path, header + rows) == expected


@pytest.mark.parametrize("content", ["{", '{"a": 1}', "[1]", '[{"data": {}, "annotations": [{}]}]'])
def test_other_json_is_refused(tmp_path, content):
    with pytest.raises(UserError, match="not a Label Studio export"):
        read(tmp_path, content, "export.json")


def test_class_names_stay_text_in_the_labelling_config():
    names = ['"/><Header value="x', "$image", "a & b"]
    choices = ElementTree.fromstring(label_studio.config(names)).findall("Choices/Choice")
    assert [choice.get("alias", choice.get("value")) for choice in choices] == names
    assert not any("$" in choice.get("value") for choice in choices)
