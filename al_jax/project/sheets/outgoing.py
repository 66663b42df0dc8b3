"""The questions and predictions that a project hands out, and remembers having handed out."""

import base64
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from al_jax.classifier import Scores
from al_jax.data import previews
from al_jax.data.decoded import Decoded
from al_jax.errors import UserError
from al_jax.project.classes import SKIP
from al_jax.project.sheets import csv_files, label_studio, sheet_names, workbooks, writing
from al_jax.project.sheets.origins import Written
from al_jax.project.state import Labels
from al_jax.project.store import LabelStore, Record
from al_jax.project.workspace import Workspace
from al_jax.utils.files import content_key

# Makes a file from the name of its sheet.
Render = Callable[[str], bytes]
# A prediction is never written as certain, which is kept for a given label.
GIVEN, SUREST_PREDICTION = "1", 0.9999


class PredictionRow(NamedTuple):
    id: str
    label: str
    confidence: float  # To four decimals. It is 1 only for a given label.
    source: str  # "given" or "model".
    typicality: float | None  # The share of the pool that is at least as unusual.


def hand_out(
    kind: str, rows: dict[str, Any], render: Render, store: LabelStore, path: str
) -> bytes:
    """Records a sheet, and only then gives its file: none may be out that cannot be looked up."""
    with store.transaction() as labels:
        # The same questions after further answers are another sheet, whose answers are new.
        name, content = sheet_names.named(kind, content_key(rows, labels.version[0]), render)
        store.add_record(Record(kind, path, rows, name))
    return content


def write(kind: str, rows: dict[str, Any], render: Render, out: Path, workspace: Workspace) -> None:
    writing.require_taken_in(out, workspace.items, workspace.store)
    writing.write(out, hand_out(kind, rows, render, workspace.store, str(out)))


def ask(kind: str, rows: list[int], out: Path | None, workspace: Workspace) -> None:
    """Records pool rows as "queries" or an "audit", and writes them to any `out`."""
    pool = workspace.pool
    asked = {pool.ids[row]: pool.file_hashes[row] for row in rows}
    blank_sheet = _labels_csv(dict.fromkeys(asked, ""))
    if out is None:
        hand_out(kind, asked, blank_sheet, workspace.store, "python")
    elif out.suffix.lower() == ".json":
        write(kind, asked, _label_studio_tasks(list(asked), workspace), out, workspace)
        writing.write(
            out.with_suffix(".xml"), label_studio.config(workspace.store.labels().classes)
        )
    elif out.suffix.lower() == ".xlsx":
        write(kind, asked, _workbook(list(asked), workspace), out, workspace)
    else:
        write(kind, asked, blank_sheet, out, workspace)


def write_set_aside(labels: dict[int, str], workspace: Workspace) -> None:
    pool = workspace.pool
    rows = {pool.ids[row]: pool.file_hashes[row] for row in labels}
    render = _labels_csv({pool.ids[row]: label for row, label in labels.items()})
    write("set_aside", rows, render, Path(workspace.workdir.set_aside), workspace)


def write_unrecorded_predictions(rows: dict[str, Written], out: Path) -> None:
    """For an experiment, which keeps no record of sheets and takes no corrections."""
    writing.require_replaceable(out, {id: row.label for id, row in rows.items()})
    _, content = sheet_names.named("predictions", content_key(rows), predictions_csv(rows))
    writing.write(out, content)


def predicted(files: Decoded, scores: Scores, classes: list[str]) -> dict[str, Written]:
    """The likeliest class of each file, by id."""
    columns, confidences = scores.probabilities.argmax(axis=1), scores.probabilities.max(axis=1)
    return predicted_from(files, columns, confidences, scores.typicality, classes)


def predicted_from(
    files: Decoded,
    columns: np.ndarray,
    confidences: np.ndarray,
    typicality: np.ndarray,
    classes: list[str],
) -> dict[str, Written]:
    labels = [classes[column] for column in columns.tolist()]
    texts = [f"{value:.4f}" for value in np.minimum(confidences, SUREST_PREDICTION).tolist()]
    shares = ["" if math.isnan(value) else f"{value:.4f}" for value in typicality.tolist()]
    rows = map(Written, files.file_hashes.tolist(), labels, texts, shares)
    return dict(zip(files.ids.astype(str).tolist(), rows, strict=True))


def with_given(rows: dict[str, Written], labels: Labels) -> dict[str, Written]:
    """With a person's label in place of the prediction, wherever there is one."""
    given = {id: labels.label(row.file_hash) for id, row in rows.items()}
    return {
        id: row if given[id] in ("", SKIP) else row._replace(label=given[id], confidence=GIVEN)
        for id, row in rows.items()
    }


def prediction_rows(rows: dict[str, Written]) -> list[PredictionRow]:
    return [
        PredictionRow(
            id,
            row.label,
            float(row.confidence),
            _source(row),
            float(row.typicality) if row.typicality else None,
        )
        for id, row in rows.items()
    ]


def predictions_csv(rows: dict[str, Written]) -> Render:
    header = (*PredictionRow._fields, sheet_names.COLUMN)
    cells = [(id, r.label, r.confidence, _source(r), r.typicality) for id, r in rows.items()]
    return lambda name: csv_files.write(header, ((*row, name) for row in cells))


def _source(row: Written) -> str:
    return "given" if row.confidence == GIVEN else "model"


def _labels_csv(labels: dict[str, str]) -> Render:
    header = ("id", "label", sheet_names.COLUMN)
    return lambda name: csv_files.write(header, [(*pair, name) for pair in labels.items()])


def _workbook(ids: list[str], workspace: Workspace) -> Render:
    items, classes = workspace.items, workspace.store.labels().classes

    def thumbnail(id: str) -> bytes | None:
        if not items.has_images:
            return None
        raw = items.read(workspace.item_of_id[id])
        return previews.encoded(raw, workspace.pixel_format, workbooks.THUMBNAIL_SIDE)[0]

    return lambda name: workbooks.questions({id: thumbnail(id) for id in ids}, classes, name)


def _label_studio_tasks(ids: list[str], workspace: Workspace) -> Render:
    """Files that a browser shows as they are stay on disk. Other images travel in the task."""
    items = workspace.items
    if not items.has_images:
        raise UserError("Label Studio needs images, and this data holds embeddings. Write a .csv.")

    def address(id: str) -> str:
        row = workspace.item_of_id[id]
        if items.source.folder and previews.suits_browsers(items, row):
            return label_studio.local_address(items.source.folder.name, id)
        picture, kind = previews.encoded(items.read(row), workspace.pixel_format, 1024)
        return f"data:{kind};base64,{base64.b64encode(picture).decode()}"

    addresses = {id: address(id) for id in ids}
    return lambda name: label_studio.tasks(addresses, name)
