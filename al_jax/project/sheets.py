"""The questions and predictions that a project hands out, and remembers having handed out."""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from al_jax.data import previews
from al_jax.data.catalogue import Catalogue
from al_jax.data.decoded import Decoded
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.files import content_key
from al_jax.labels import csv_files, label_studio, sheet_names, writing
from al_jax.labels.classes import SKIP
from al_jax.labels.origins import Written
from al_jax.labels.state import Labels
from al_jax.labels.store import LabelStore, Record
from al_jax.project.pool import Pool

# Makes a file from the name of its sheet.
Render = Callable[[str], bytes]
# A guess is never written as certain, which is kept for a given label.
GIVEN, SUREST_GUESS = "1", 0.9999


def hand_out(
    kind: str, rows: dict[str, Any], render: Render, store: LabelStore, path: str
) -> bytes:
    """Records a sheet, and only then gives its file: none may be out that cannot be looked up."""
    with store.transaction() as labels:
        # The same questions after further answers are another sheet, whose answers are new.
        name, content = sheet_names.named(kind, content_key(rows, labels.version[0]), render)
        store.add_record(Record(kind, path, rows, name))
    return content


def write(
    kind: str, rows: dict[str, Any], render: Render, out: Path, items: Catalogue, store: LabelStore
) -> None:
    writing.require_taken_in(out, items, store)
    writing.write(out, hand_out(kind, rows, render, store, str(out)))


def write_set_aside(
    labels: dict[int, str], out: Path, pool: Pool, items: Catalogue, store: LabelStore
) -> None:
    rows = {pool.ids[row]: pool.contents[row] for row in labels}
    render = labels_csv({pool.ids[row]: label for row, label in labels.items()})
    write("set_aside", rows, render, out, items, store)


def labels_csv(labels: dict[str, str]) -> Render:
    header = ("id", "label", sheet_names.COLUMN)
    return lambda name: csv_files.write(header, [(*pair, name) for pair in labels.items()])


def label_studio_tasks(ids: list[str], items: Catalogue, target: PixelFormat) -> Render:
    """Files that a browser shows as they are stay on disk. Other images travel in the task."""
    if items.source.is_embedded:
        raise UserError("Label Studio needs images, and this data holds embeddings. Write a .csv.")
    row_of = items.rows_by_id()

    def address(id: str) -> str:
        if items.source.folder and previews.suits_browsers(items, row_of[id]):
            return label_studio.local_address(items.source.folder.name, id)
        picture, kind = previews.encoded(items.read(row_of[id]), target, 1024)
        return f"data:{kind};base64,{base64.b64encode(picture).decode()}"

    addresses = {id: address(id) for id in ids}
    return lambda name: label_studio.tasks(addresses, name)


def guesses(
    files: Decoded, columns: np.ndarray, confidences: np.ndarray, classes: list[str]
) -> dict[str, Written]:
    """By id."""
    labels = [classes[column] for column in columns.tolist()]
    texts = [f"{value:.4f}" for value in np.minimum(confidences, SUREST_GUESS).tolist()]
    rows = map(Written, files.contents.tolist(), labels, texts)
    return dict(zip(files.ids.astype(str).tolist(), rows, strict=True))


def with_given(rows: dict[str, Written], labels: Labels) -> dict[str, Written]:
    given = {id: labels.label(row.content) for id, row in rows.items()}
    return {
        id: row if given[id] in ("", SKIP) else Written(row.content, given[id], GIVEN)
        for id, row in rows.items()
    }


def predictions_csv(rows: dict[str, Written]) -> Render:
    header = ("id", "label", "confidence", "source", sheet_names.COLUMN)
    cells = [
        (id, row.label, row.confidence, "given" if row.confidence == GIVEN else "model")
        for id, row in rows.items()
    ]
    return lambda name: csv_files.write(header, [(*row, name) for row in cells])
