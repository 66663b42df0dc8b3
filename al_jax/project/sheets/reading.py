"""Opens `--labels`: a sheet, a workbook, a Label Studio export, or a folder of class folders."""

import functools
import logging
import numbers
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from al_jax import data
from al_jax.data import catalogue, layout
from al_jax.data.catalogue import Catalogue
from al_jax.errors import UserError
from al_jax.project import classes
from al_jax.project.sheets import (
    columns,
    csv_files,
    label_studio_exports,
    sheet_names,
    tables,
    workbooks,
)
from al_jax.project.sheets.matching import Names, for_each_answer, one_row_per_image
from al_jax.project.sheets.sheet import Hints, Row, Sheet, refusal
from al_jax.utils.files import local_path

log = logging.getLogger(__name__)
# A few words cannot tell one code page from another, so only the commonest is allowed.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
# What the letters of other code pages become in that one.
GARBLED = re.compile(r"[^\0-\x7f]{3}|[‚ƒ„†‡ˆ‰Š‹ŽšžŸ˜¢¤¥¦¨¬¯¸¹]")
SAVE_AS_UNICODE = 'save it as "CSV UTF-8" or .xlsx'
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
SIDE_SHEETS = ("_classes.csv", "metadata.csv", "metadata.jsonl")


def read(name: str | os.PathLike, hints: Hints) -> Sheet:
    path = local_path(name)
    if path.is_dir():
        return _tree(path, hints)
    if not path.exists():
        raise UserError(f"The labels {path} do not exist.")
    saved, suffix = path.stat().st_mtime, path.suffix.lower()
    if suffix in OTHER_WORKBOOKS:
        raise refusal(str(path), [f"{suffix} files are not read. Save it as .xlsx or as CSV."])
    if suffix in workbooks.SUFFIXES:
        return _joined(path, workbooks.read(path, hints), hints)._replace(saved=saved)
    text, encoding = _text(path)
    if suffix == ".json":
        sheet = label_studio_exports.read_json(str(path), text, hints)
    elif suffix == ".jsonl":
        sheet = _joined(path, [tables.of_json_lines(str(path), text, hints)], hints)
    else:
        sheet = _joined(path, [csv_files.table(str(path), text, hints)], hints)
    accented = {row.label: row.place for row in sheet.rows if not row.label.isascii()}
    if accented and not encoding.startswith("utf"):
        if garbled := next(filter(GARBLED.search, accented), None):
            problem = f"{accented[garbled]}: {garbled!r} is in an encoding that is not read"
            raise refusal(str(path), [f"{problem}. Open the sheet, and {SAVE_AS_UNICODE}."])
        remark = f"it is taken for Western European text, with {', '.join(list(accented)[:5])}"
        sheet = sheet._replace(remarks=(*sheet.remarks, f"{remark}. If not, {SAVE_AS_UNICODE}"))
    return sheet._replace(saved=saved)


def read_answers(name: str | os.PathLike, hints: Hints) -> Sheet:
    """As `read`, but says what it passes over, and why a file has no answer."""
    sheet = read(name, hints)
    has_answers = any(row.label for row in sheet.rows)
    if rows := with_misplaced_answers(sheet):
        problem = f"{rows[0].place} has text in {rows[0].other_text}, which is not read as a label"
        if not has_answers:
            cure = "If it is the label, name it with --label_column."
            raise refusal(sheet.path, [f"it has no label, and {problem}. {cure}"])
        log.warning("In %s, %s (%d such in all).", sheet.path, problem, len(rows))
    for remark in sheet.remarks:
        log.warning("%s: %s.", sheet.path, remark)
    if not (has_answers or sheet.remarks):
        reason = "every label is blank" if sheet.rows else "it has no rows"
        log.warning("%s has no answer: %s. Was it saved?", sheet.path, reason)
    return sheet


def from_mapping(labels: Mapping[Any, Any]) -> Sheet:
    """From a label for each id. Whole numbers may stand for either, and None is no answer."""
    rows = []
    for id, label in labels.items():
        if not isinstance(label, str | numbers.Integral | None):
            raise UserError(f"The label of {id} must be text or a whole number, not {label!r}.")
        rows.append(
            Row(f"the id {str(id)!r}", str(id), "" if label is None else classes.tidy(str(label)))
        )
    return Sheet("the mapping", rows, is_file=False)


def with_misplaced_answers(sheet: Sheet) -> list[Row]:
    """The rows with text beside a blank label, or beside a prediction."""
    return [
        row
        for row in sheet.rows
        if row.other_text
        and (
            not row.label
            or row.source == "model"
            or sheet_names.kind_of(row.sheet_name) == "predictions"
        )
    ]


def _text(path: Path) -> tuple[str, str]:
    """Its text, and the encoding that it was taken to have."""
    import chardet

    if path.stat().st_size > tables.MOST_BYTES:
        raise refusal(str(path), [tables.TOO_LARGE])
    content = path.read_bytes()
    if sum(map(content.count, b"\n\r,;\t")) > tables.MOST_CELLS:
        raise refusal(str(path), [tables.TOO_LARGE])
    detected = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
    try:
        return content.decode(encoding := (detected["encoding"] or "utf-8").lower()), encoding
    except UnicodeDecodeError:
        raise refusal(
            str(path), [f"its text cannot be read. Open it, and {SAVE_AS_UNICODE}."]
        ) from None


def _joined(path: Path, found: list[tables.Table], hints: Hints) -> Sheet:
    sheets = [
        label_studio_exports.read_flat(str(path), table.records, hints)
        if label_studio_exports.is_export(table.columns)
        else columns.read(str(path), table, hints)
        for table in found
    ]
    rows = [row for sheet in sheets for row in sheet.rows]
    remarks = [*found[0].remarks, *(remark for sheet in sheets for remark in sheet.remarks)]
    return sheets[0]._replace(rows=rows, remarks=tuple(remarks))


def _tree(root: Path, hints: Hints) -> Sheet:
    items = data.with_unicode_names(data.open_catalogue(str(root), settings=hints.data))
    catalogue.report(items.name, items.skipped, ())
    ids = items.ids.tolist()
    labels = {
        id: classes.tidy(place.label)
        for id, place in zip(ids, layout.places(ids), strict=True)
        if place.label and not layout.means_no_label(place.label)
    }
    names = set(labels.values())
    are_parts = len(names) > 1 and all(map(layout.part_named, names))
    if (sheets := _sheets_among(items)) and (len(names) < 2 or are_parts):
        labels = _labels_in(sheets, items, hints)
    elif are_parts or not labels:
        raise refusal(str(root), ["its images must be in a folder for each class."])
    elif wrapper := layout.unclear_wrapper(ids):
        problem = f"{wrapper} may be its only class, or may hold the classes."
        cure = f"Give {root / wrapper} as the labels, or else move the images up into it."
        raise refusal(str(root), [f"{problem} {cure}"])
    elif sheets:
        log.warning("The labels are the folders' names. To use %s, give it itself.", sheets[0])
    pairs = zip(ids, items.file_hashes.tolist(), strict=True)
    rows = [Row(id, id, labels[id], file_hash) for id, file_hash in pairs if labels.get(id)]
    if len(rows) < len(ids):
        log.info(
            "%d image(s) in %s are in no class folder, and give no label.",
            len(ids) - len(rows),
            root,
        )
    return Sheet(str(root), rows, files=items)


def _sheets_among(items: Catalogue) -> list[Path]:
    """Those that Roboflow and Hugging Face keep beside the images."""
    folders = {parent for id in items.ids.tolist() for parent in Path(id).parents}
    paths = (Path(items.name, folder, name) for folder in folders for name in SIDE_SHEETS)
    return sorted(path for path in paths if path.is_file())


def _labels_in(paths: list[Path], items: Catalogue, hints: Hints) -> dict[str, str]:
    names, labels = Names(items), dict[str, str]()
    for path in paths:
        sheet = read_answers(path, hints._replace(ids=names))
        rows = for_each_answer(sheet, functools.partial(_with_exact_id, names, sheet))
        labels |= {row.id: row.label for row in one_row_per_image(sheet, rows, lambda r: r.id)}
    return labels


def _with_exact_id(names: Names, sheet: Sheet, row: Row) -> Row:
    return row._replace(id=names.find(row.id, sheet.path))
