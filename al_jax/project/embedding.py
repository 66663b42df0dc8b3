"""Pretrained embeddings of every image, as an `.npz` that `--data` takes."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import repack_fields

from al_jax import data, parallel
from al_jax.config import Data
from al_jax.data.catalogue import Catalogue
from al_jax.data.images import EMBEDDING
from al_jax.engine.recipe import Request, resolved_config
from al_jax.errors import UserError
from al_jax.models.encoder import Encoder
from al_jax.project import classes
from al_jax.project.classes import SKIP, Spellings
from al_jax.project.sheets import matching, reading, sheet_names
from al_jax.project.sheets.sheet import Hints, Row, listed
from al_jax.utils.files import write_arrays

log = logging.getLogger(__name__)


def write_embeddings(
    request: Request, sheets: Sequence[str], out: Path, column: str | None = None
) -> int:
    """With the labels of any `sheets`. Returns the number of images."""
    config = resolved_config(dataclasses.replace(request, config=request.config or "pretrained"))
    source = config.data.source
    if out == Path(source):
        raise UserError(f"--out would overwrite the data, {source}.")
    parallel.announce(config.precision)
    # Arrays and TFDS sets carry their own labels, and a folder's are read as any other tree's.
    own_labels = [data.absolute(name) for name in sheets] == [source]
    own_labels &= not Path(source).is_dir()
    items, encoder = data.open_catalogue(source, own_labels, config.data), Encoder(config)
    if items.source.is_embedded:
        raise UserError(f"{source} holds embeddings already.")
    given = {} if own_labels else _labels(sheets, items, column, config.data)
    embedded = data.prepare(items, data.format_for(items, config.data, encoder), encoder)

    images = embedded.images
    columns = {"embeddings": images.field(EMBEDDING)[:], "ids": embedded.ids}
    if further := [name for name in images.fields if name != EMBEDDING]:
        columns["views"] = repack_fields(images[:][further])
    if sheets:
        labels = [given.get(id, "") for id in embedded.ids.astype(str).tolist()]
        columns["labels"] = embedded.labels if own_labels else np.array(labels)
    parts = {"train": ~embedded.is_test, "test": embedded.is_test}
    arrays = {
        f"{part}_{name}": column[rows]
        for part, rows in parts.items()
        for name, column in columns.items()
        if rows.any()
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    write_arrays(out, arrays)
    return len(embedded.ids)


def _labels(
    sheets: Sequence[str], items: Catalogue, column: str | None, settings: Data
) -> dict[str, str]:
    """By id. Where sheets differ, the later one stands."""
    names, spelt = matching.Names(items), Spellings()

    def identified(row: Row) -> Row:
        is_prediction = sheet_names.kind_of(row.sheet_name) == "predictions"
        if row.source == "model" or (is_prediction and row.source != "given"):
            raise UserError(f"{name} holds predictions, and guesses do not become labels.")
        return row._replace(
            id=names.of_file(row.id, row.file_hash)
            if row.file_hash
            else names.find(row.id, sheet.path)
        )

    given: dict[str, str] = {}
    for name in sheets:
        sheet = reading.read_answers(name, Hints(names, column, settings))
        rows = matching.one_row_per_image(
            sheet, matching.for_each_answer(sheet, identified), lambda r: r.id
        )
        changed = [r.id for r in rows if not classes.same(r.label, given.get(r.id, r.label))]
        if changed:
            log.info("%s changes the labels of:%s", name, listed(changed, None))
        given |= {row.id: spelt(row.label) for row in rows}
    if lines := classes.describe_new(list(given.values()), []):
        log.info("Classes:%s", listed(lines, None))
    return {id: label for id, label in given.items() if label != SKIP}
