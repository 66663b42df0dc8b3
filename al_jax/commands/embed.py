"""`al_jax embed`: pretrained embeddings of every image, as an `.npz` that `--data` takes."""

import dataclasses
from pathlib import Path

import numpy as np

from al_jax import data, parallel
from al_jax.commands import Call
from al_jax.commands.recipe import requested_config
from al_jax.data.catalogue import Catalogue
from al_jax.errors import UserError
from al_jax.files import write_arrays
from al_jax.labels import matching, reading, writing
from al_jax.labels.classes import SKIP, Spellings
from al_jax.models.encoder import Encoder


def main(call: Call) -> None:
    assert call.out is not None
    config = requested_config(dataclasses.replace(call, config=call.config or "pretrained"))
    source, out = config.data.source, writing.destination(call.out, ".npz")
    if out == Path(source):
        raise UserError(f"--out would overwrite the data, {source}.")
    parallel.announce(config.precision)
    # Arrays and TFDS sets carry their own labels, and a folder's are read as any other tree's.
    own_labels = call.labels is not None and data.absolute(call.labels) == source
    own_labels &= not Path(source).is_dir()
    items, encoder = data.open_catalogue(source, labelled=own_labels), Encoder(config)
    if items.source.is_embedded:
        raise UserError(f"{source} holds embeddings already.")
    given = _labels(call.labels, items) if call.labels is not None and not own_labels else {}
    found = data.prepare(items, data.format_for(items, config.data, encoder), encoder)

    columns = {"embeddings": found.images[:], "ids": found.ids}
    if call.labels is not None:
        labels = [given.get(id, "") for id in found.ids.astype(str).tolist()]
        columns["labels"] = found.labels if own_labels else np.array(labels)
    parts = {"train": ~found.is_test, "test": found.is_test}
    arrays = {
        f"{part}_{name}": column[rows]
        for part, rows in parts.items()
        for name, column in columns.items()
        if rows.any()
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    write_arrays(out, arrays)
    print(f"Wrote {len(found.ids)} embedding(s) to {out}.")


def _labels(name: str, items: Catalogue) -> dict[str, str]:
    sheet = reading.read(name)
    if any(row.source == "model" for row in sheet.rows):
        raise UserError(f"{name} holds predictions, and guesses do not become labels.")
    rows, spelt = matching.identified(sheet, matching.Names(items)), Spellings()
    return {row.id: spelt(row.label) for row in rows if row.label != SKIP}
