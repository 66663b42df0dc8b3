"""The questions and predictions that a project hands out, and remembers having handed out."""

import base64
from pathlib import Path

import numpy as np

from al_jax.data import previews
from al_jax.data.decoded import Decoded
from al_jax.errors import UserError
from al_jax.files import write_atomically
from al_jax.labels import csv_files, label_studio, writing
from al_jax.labels.classes import SKIP
from al_jax.labels.guesses import Written
from al_jax.labels.store import LabelStore
from al_jax.project.student import Student


def write_questions(student: Student, rows: list[int], out: Path, kind: str) -> None:
    project, pool = student.project, student.pool
    asked = {pool.ids[row]: pool.contents[row] for row in rows}
    if is_json := out.suffix.lower() == ".json":
        content = label_studio.tasks(_addresses(student, list(asked)))
    else:
        content = csv_files.write(("id", "label"), [(id, "") for id in asked])
    with project.store.transaction():
        writing.write(out, content, project.items, project.store)
        project.store.add_record(kind, str(out), asked)
    if is_json:
        write_atomically(out.with_suffix(".xml"), label_studio.config(student.labels.classes))


def guesses(
    files: Decoded, columns: np.ndarray, confidences: np.ndarray, classes: list[str]
) -> dict[str, Written]:
    """By id. A guess is never written as certain, which is kept for a given label."""
    labels = [classes[column] for column in columns.tolist()]
    texts = [f"{value:.4f}" for value in np.minimum(confidences, 0.9999).tolist()]
    rows = map(Written, files.contents.tolist(), labels, texts)
    return dict(zip(files.ids.astype(str).tolist(), rows, strict=True))


def with_given(rows: dict[str, Written], store: LabelStore) -> dict[str, Written]:
    given = {
        c: answer.label for c, answer in store.labels().answers.items() if answer.label != SKIP
    }
    return {
        id: Written(row.content, given[row.content], "1") if row.content in given else row
        for id, row in rows.items()
    }


def predictions_csv(rows: dict[str, Written]) -> bytes:
    return csv_files.write(
        ("id", "label", "confidence", "source"),
        [
            (id, r.label, r.confidence, "given" if r.confidence == "1" else "model")
            for id, r in rows.items()
        ],
    )


def _addresses(student: Student, ids: list[str]) -> dict[str, str]:
    """Files that a browser shows as they are stay on disk. Other images travel in the task."""
    items, target = student.project.items, student.project.pixel_format
    if items.source.is_embedded:
        raise UserError("Label Studio needs images, and this data holds embeddings. Write a .csv.")
    row_of = items.rows_by_id()

    def address(id: str) -> str:
        if items.source.folder and previews.suits_browsers(items, row_of[id]):
            return label_studio.local_address(items.source.folder.name, id)
        picture, kind = previews.encoded(items.read(row_of[id]), target, 1024)
        return f"data:{kind};base64,{base64.b64encode(picture).decode()}"

    return {id: address(id) for id in ids}
