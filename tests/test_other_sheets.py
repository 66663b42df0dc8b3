"""Sheets, workbooks and Label Studio exports as other people's tools save them."""

import csv
import io
import json
import zipfile

import numpy as np
import openpyxl
import pytest
from workbench import picture

from al_jax import data
from al_jax.errors import UserError
from al_jax.project.sheets import csv_files, matching, reading, tables
from al_jax.project.sheets.sheet import Hints

IDS = ["day 1/forêt (0).png", "day 1/img_1.png", "night/img_2.png", "night/007.png"]
LABELS = ["rayé", "disc", "NA", "disc"]
RIGHT = dict(zip(IDS, LABELS, strict=True))


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "photos"
    for seed, id in enumerate([*IDS, "a/same.png", "b/same.png"]):
        (root / id).parent.mkdir(parents=True, exist_ok=True)
        picture("red", seed).save(root / id)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AL_JAX_CACHE", str(root.parent / "cache"))
        return matching.Names(data.open_catalogue(str(root)))


@pytest.fixture
def answers(tmp_path, names):
    def answers(content, name="labels.csv", column=None):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        sheet = reading.read_answers(tmp_path / name, Hints(names, column))
        return dict(
            matching.for_each_answer(sheet, lambda r: (names.find(r.id, sheet.path), r.label))
        )

    return answers


def workbook(*worksheets):
    book = openpyxl.Workbook()
    for rows in worksheets:
        page = book.create_sheet()
        for row in rows:
            page.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


ID_FORMS = [
    lambda id: id,
    lambda id: id.rpartition("/")[2],
    lambda id: id.rpartition("/")[2].removesuffix(".png"),
    lambda id: "C:\\Users\\me\\copy\\" + id.replace("/", "\\"),
    lambda id: "https://host.example/x/" + id.replace(" ", "%20") + "?token=1",
    lambda id: id.replace(".png", ".PNG"),
    lambda id: id.rpartition("/")[2].replace(".png", "_png.rf.0a1b2c3d4e.jpg"),
    lambda id: "/data/upload/3/0a1b2c3d-" + id.rpartition("/")[2].replace(" (0)", "_0"),
]


@pytest.mark.parametrize("seed", range(120))
def test_a_sheet_in_any_usual_form_reads_as_the_clean_one(answers, seed):
    rng = np.random.default_rng(seed)
    ids = list(map(ID_FORMS[rng.integers(len(ID_FORMS))], IDS))
    columns = [[rng.choice(["id", "file_name", "Image_ID", "Foto", ""]), *ids]]
    style = rng.choice(["named", "only", "one-hot", "bare"])
    if style == "one-hot":
        columns += [[name, *(int(name == label) for label in LABELS)] for name in set(LABELS)]
    else:
        columns.append([rng.choice(["Label", "class "]) if style == "named" else "Espèce", *LABELS])
    if style == "named":
        columns.append(["notes", "", "blurred; see 2, 3", "", "ok"])
    if style != "bare" and rng.random() < 0.4:
        columns.append(["" if columns[0][0] == "id" else "id", 1, 2, 3, 4])
    order = [0, *rng.permutation(4) + 1][int(style == "bare") :]
    rows = [
        [columns[c][r] for c in shuffled]
        for shuffled in [rng.permutation(len(columns))]
        for r in order
    ]
    rows.insert(rng.integers(1, 5), [""] * rng.choice([0, len(columns)]))
    rows = [["Batch 3"], []][: rng.integers(3)] + rows
    if seed % 4 == 0:
        assert answers(workbook([["Read me"]], rows), "labels.xlsx") == RIGHT
        return
    ending, delimiter = rng.choice(["\n", "\r\n", "\r"]), rng.choice(list(",;\t"))
    csv.writer(
        text := io.StringIO(), delimiter=str(delimiter), lineterminator=str(ending)
    ).writerows(rows)
    assert (
        answers(text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
        == RIGHT
    )


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("cp1251", "трещина"), ("cp932", "良品"), ("mac_roman", "rayé"), ("cp850", "rayé")],
)
def test_other_code_pages_are_refused_with_the_cure(answers, encoding, label):
    with pytest.raises(UserError, match="CSV UTF-8"):
        answers(f"id;label\r\nimg_1.png;{label}\r\n".encode(encoding))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,kind,who\nimg_1.png,disc,me\n", "any of kind, who could be the label"),
        ("file,disc,bar\nimg_1.png,1,1\n", "line 2: It is both disc and bar"),
        ("id,label\nforÃªt (0).png,disc\n", "looks like day 1/forêt .* wrong encoding"),
        ("photo,kind\nfor?t (0).png,disc\n", "wrong encoding"),
        ("id,label\n7,disc\n", "night/007.png, which a spreadsheet took for a number"),
        ("id,label\n2.02401E+13,disc\n", "may have taken it for a number"),
        ("id,label\nsame,disc\n", "could be a/same.png or b/same.png"),
        ("id,label\nimg_1.jpg,disc\n", "unknown id"),
        ("id,label\nc/img_1.png,disc\n", "unknown id"),
        ("img_9.png,disc\nimg_1.png,bar\n", "line 1: 'img_9.png' is an unknown id"),
        ("left,right,label\nimg_1.png,img_2.png,disc\n", "left and right both name images"),
        ("x,y\n1,2\n", "no column of it names an image"),
        ("id,notes,sheet\nimg_1.png,hm,queries-00000000-00000000\n", "its column label is gone"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(answers, content, message):
    with pytest.raises(UserError, match=message):
        answers(content)


def test_a_row_number_is_not_taken_for_a_numbered_file(tmp_path):
    for number in (1, 2, 3):
        picture("red", number).save(tmp_path / f"{number}.png")
    hints = Hints(matching.Names(data.open_catalogue(str(tmp_path))))
    (tmp_path / "a.csv").write_text("id,photo,label\n1,3.png,cat\n2,1.png,dog\n")
    assert [row.id for row in reading.read(tmp_path / "a.csv", hints).rows] == ["3.png", "1.png"]
    (tmp_path / "a.csv").write_text("id,photo,label\n1,3,cat\n2,1,dog\n")
    with pytest.raises(UserError, match="id and photo both name images"):
        reading.read(tmp_path / "a.csv", hints)


def test_a_row_of_units_is_not_the_header(answers):
    assert answers("file,disc,bar\n-,-,-\nimg_1.png,0,1.0E+00\n") == {IDS[1]: "bar"}


def test_the_user_names_the_label_column(answers):
    content = "file,kind,label\nimg_1.png,disc,bar\n"
    assert answers(content, column="Kind") == {IDS[1]: "disc"}
    with pytest.raises(UserError, match="no column 'sort', only kind, label"):
        answers(content, column="sort")


def test_a_workbooks_numbers_and_worksheets(answers):
    pages = [["id", "label"], ["img_1.png", 3.0]], [["label", "id"], [True, "img_2.png"]]
    assert answers(workbook(*pages), "a.xlsx") == {IDS[1]: "3", IDS[2]: "TRUE"}
    with pytest.raises(UserError, match="damaged"):
        answers(workbook(*pages)[:-99], "a.xlsx")


def test_sheets_past_the_limits_are_refused(answers, monkeypatch):
    monkeypatch.setattr(tables, "MOST_BYTES", 10**6)
    monkeypatch.setattr(tables, "MOST_CELLS", 10**4)
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2 * 10**6)
    sparse = openpyxl.Workbook()
    sparse.active["A1000000"] = "x"
    sparse.save(far := io.BytesIO())
    monkeypatch.setattr(tables, "MOST_COLUMNS", 100)
    files = {
        "wide.csv": "a," * 200,
        "a.csv": "x" * 2 * 10**6,
        "b.csv": "," * 10**5,
        "c.xlsx": bomb.getvalue(),
        "d.xlsx": far.getvalue(),
    }
    for name, content in files.items():
        with pytest.raises(UserError, match="past the limit"):
            answers(content, name)


def test_only_a_sheet_with_accents_has_a_byte_order_mark():
    assert csv_files.write(["id"], [["a"]]) == b"id\r\na\r\n"
    assert csv_files.write(["id"], [["é"]]) == "\ufeffid\r\né\r\n".encode()


def test_questions_in_a_workbook_come_back(bench):
    bench.add("=1+1.png", (255, 255, 0), 0)
    bench.select(labels=bench.sheet("a.csv", {"a/00.png": "007", "b/01.png": "=SUM(A1)"}))
    bench.call("select", budget=35, out=(path := bench.root / "next.xlsx"))
    book = openpyxl.load_workbook(path)
    page, listed = book["Labels"], [cell.value for cell in book["Classes"]["A"]]
    assert (len(page._images), listed) == (35, ["007", "=SUM(A1)", "?"])
    assert page.data_validations.dataValidation[0].sqref == "B2:B36"
    cells = [*page["C"], *book["Classes"]["A"]]
    assert {(cell.data_type, cell.number_format) for cell in cells} == {("s", "@")}
    assert page["B2"].number_format == "@"
    bench.call("select", budget=35, out=path)
    page.cell([cell.value for cell in page["C"]].index("=1+1.png") + 1, 2, "007")
    book.save(path)
    with pytest.raises(UserError, match="not been taken in"):
        bench.call("select", budget=5, out=path)
    bench.call("select", budget=5, out=path, labels=path)
    assert bench.stored()["=1+1.png"] == "007"


def result(control, kind, value, **more):
    return {"from_name": control, "to_name": "img", "type": kind, "value": {kind: value}, **more}


def task(data, *results, **more):
    return {"data": data, "annotations": [{"result": list(results)}], **more}


@pytest.mark.parametrize("seed", range(40))
def test_any_label_studio_project_reads_as_ours(answers, seed):
    rng = np.random.default_rng(seed)
    key, control = rng.choice(["image", "photo_url", "$undefined$"]), rng.choice(["choice", "Art"])
    form = [
        *ID_FORMS[4:5],
        ID_FORMS[7],
        lambda id: f"/data/local-files/?d=photos/{id}",
        lambda id: f"s3://b/{id}",
    ]
    addresses, is_taxonomy = list(map(form[rng.integers(4)], IDS)), rng.random() < 0.5
    tasks, flat = [], []
    for number, (address, label) in enumerate(zip(addresses, LABELS, strict=True)):
        kind, value = ("taxonomy", [["shape", label]]) if is_taxonomy else ("choices", [label])
        box = result("part", "choices", ["edge"])
        box["value"] |= {"x": 1, "y": 2}
        results = [result(control, kind, value), result("stars", "rating", 4), box]
        tasks.append(task({key: address, "site": "north"}, *rng.permutation(results), id=number))
        answer = [{kind: value}] if is_taxonomy else label
        flat.append(
            {
                "annotation_id": number,
                "id": number,
                key: address,
                control: answer,
                "stars": [{"rating": 4}],
            }
        )
    assert answers(json.dumps(tasks), "export.json") == RIGHT
    assert answers(json.dumps(flat), "export.json") == RIGHT
    writer = csv.DictWriter(text := io.StringIO(), sorted(flat[0]), delimiter=",\t"[seed % 2])
    writer.writeheader()
    writer.writerows(
        {k: json.dumps(v) if isinstance(v, list) else v for k, v in row.items()} for row in flat
    )
    assert answers(text.getvalue()) == RIGHT


def test_label_studios_further_questions_and_layouts(answers, caplog):
    def read(tasks, **hint):
        return answers(json.dumps(tasks), "export.json", **hint)

    one, blurry = {"image": "img_1.png"}, result("quality", "choices", ["blurry"])
    tasks = [
        task(one, result("choice", "choices", ["disc"]), blurry),
        task({"image": "img_2.png"}, blurry),
    ]
    assert read(tasks) == {IDS[1]: "disc"}
    assert "the class is from choice, not quality" in caplog.text
    assert read(tasks, column="quality") == {IDS[1]: "blurry", IDS[2]: "blurry"}
    items = [result("a", "choices", [label], item_index=n) for n, label in enumerate(LABELS)]
    assert read([task({"pages": IDS}, *items)]) == RIGHT
    assert read({"task": {"data": one}, "result": [blurry]}) == {IDS[1]: "blurry"}
    disputed = task(one, blurry)
    disputed["annotations"].insert(
        0, {"ground_truth": True, "result": [result("quality", "choices", ["ok"])]}
    )
    assert read([disputed]) == {IDS[1]: "ok"}
    branches = [
        task({"image": id}, result("t", "taxonomy", [[id[:3], "other"]])) for id in IDS[1:3]
    ]
    assert list(read(branches).values()) == ["day / other", "nig / other"]

    assert read([{"data": one, "predictions": [{"result": [blurry]}]}]) == {}
    assert "1 task(s) have only a prediction" in caplog.text
    box = {"type": "rectanglelabels", "value": {"x": 1, "rectanglelabels": ["disc"]}}
    for unclear, message in [
        (task(one, blurry, result("kind", "choices", ["disc"])), "kind, quality. Name the class's"),
        (task(one, box), "mark regions"),
        (task({"pages": IDS}, blurry), "has 4 images"),
        (task({"text": "hello"}, blurry), "names no image"),
    ]:
        with pytest.raises(UserError, match=message):
            read([unclear])
