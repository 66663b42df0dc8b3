"""Opens `--labels`: a sheet, a Label Studio export, or a folder of class folders."""

import logging
import numbers
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from al_jax import data
from al_jax.data import catalogue, folder
from al_jax.errors import UserError
from al_jax.project import classes
from al_jax.project.sheets import csv_files, label_studio, sheet_names
from al_jax.project.sheets.sheet import Row, Sheet, refusal
from al_jax.utils.files import local_path

log = logging.getLogger(__name__)


def read(name: str | os.PathLike) -> Sheet:
    path = local_path(name)
    if path.is_dir():
        return _tree(path)
    if not path.exists():
        raise UserError(f"The labels {path} do not exist.")
    saved = path.stat().st_mtime
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise refusal(str(path), ['it is not UTF-8 text. Save it as "CSV UTF-8".']) from None
    if path.suffix.lower() == ".json":
        return label_studio.read_json(str(path), text)._replace(saved=saved)
    table = csv_files.table(str(path), text)
    if "annotation_id" in table.columns:
        return label_studio.read_csv(str(path), table.records)._replace(saved=saved)
    return csv_files.read(str(path), table)._replace(saved=saved)


def read_answers(name: str | os.PathLike) -> Sheet:
    """As `read`, but says so if the answers seem to be in the wrong place."""
    sheet = read(name)
    if rows := with_misplaced_answers(sheet):
        problem = f"{rows[0].place} has text in {rows[0].other_text}, which is not read as a label"
        if not any(row.label for row in sheet.rows):
            raise refusal(sheet.path, [f"it has no label, and {problem}."])
        log.warning("In %s, %s (%d such in all).", sheet.path, problem, len(rows))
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


def _tree(root: Path) -> Sheet:
    items = data.with_unicode_names(data.open_catalogue(str(root)))
    catalogue.report(items.name, items.skipped, ())
    ids, rows = items.ids.tolist(), []
    parts = folder.parts_in(ids)
    has_parts = "train" in parts.values() or all(id.partition("/")[0] in parts for id in ids)
    for id, file_hash in zip(ids, items.file_hashes.tolist(), strict=True):
        folders = id.split("/")[1 if has_parts else 0 : -1]
        if folders and not folder.means_no_label(folders[0]):
            rows.append(Row(id, id, classes.tidy(folders[0]), file_hash))
    if not rows:
        raise refusal(str(root), ["its images must be in a folder for each class."])
    if len(rows) < len(ids):
        log.info(
            "%d image(s) in %s are in no class folder, and give no label.",
            len(ids) - len(rows),
            root,
        )
    return Sheet(str(root), rows, files=items)
