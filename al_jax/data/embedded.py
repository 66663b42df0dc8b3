"""Pretrained embeddings, cached by each image's content as they are computed."""

import collections
import contextlib
import dataclasses
import logging
import sqlite3
import time
from collections.abc import Iterator, Mapping

import numpy as np

from al_jax.data import catalogue, image_files, pixels
from al_jax.data.catalogue import Catalogue
from al_jax.data.decoded import Decoded
from al_jax.data.images import EMBEDDING, OWN, TEXT, Images, as_records
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.models.encoder import Encoder
from al_jax.utils.cache import cache_folder
from al_jax.utils.files import content_key, database
from al_jax.utils.progress import progress_bar

log = logging.getLogger(__name__)
# An interrupted pass loses at most this much work.
COMMIT_SECONDS = 1


def load(items: Catalogue, target: PixelFormat, encoder: Encoder) -> Decoded:
    """Embeds those of the `items` that the cache lacks. Embeddings pass through as they are."""
    if items.source.is_embedded:
        vectors = np.array([items.read(row) for row in range(len(items))], np.float32)
        if items.source.views is not None:
            views = items.source.views[items.rows]
            vectors = as_records(
                {EMBEDDING: vectors} | {n: views[n] for n in views.dtype.names or ()}
            )
        pixel_hashes = np.array([int(each[:16], 16) for each in items.file_hashes], np.uint64)
    else:
        items, vectors, pixel_hashes = _embed(items, target, encoder)
    catalogue.report(items.name, items.skipped, items.source.unused)
    return Decoded.of(items, Images.of(vectors), target, pixel_hashes)


def text_view(
    items: Catalogue, file_hashes: np.ndarray, target: PixelFormat, tower: Encoder
) -> np.ndarray:
    """The image tower's embedding for each of `file_hashes`, which are of readable `items`."""
    wanted = items.take(np.isin(items.file_hashes, file_hashes))
    readable, vectors, _ = _embed(wanted, target._replace(side=tower.side), tower)
    if len(readable) < len(wanted):
        raise UserError(f"Cannot read {readable.skipped[-1]}. Run the command again.")
    row_of = {file_hash: row for row, file_hash in enumerate(readable.file_hashes.tolist())}
    return vectors[[row_of[file_hash] for file_hash in file_hashes.tolist()]]


def with_views(
    items: Catalogue, files: Decoded, tower: Encoder | None, own: Mapping[str, np.ndarray] | None
) -> Decoded:
    """Adds to the embedded `files` the view of any image `tower`, and the user's `own`, by id."""
    added = {}
    if tower:
        added[TEXT] = text_view(items, files.file_hashes, files.format, tower)
    if own is not None:
        added[OWN] = np.stack([own[id] for id in files.ids.astype(str).tolist()])
    return dataclasses.replace(files, images=files.images.with_fields(**added)) if added else files


def _embed(
    items: Catalogue, target: PixelFormat, encoder: Encoder
) -> tuple[Catalogue, np.ndarray, np.ndarray]:
    # The intensity scale matters only to the images that it applies to.
    is_affected = pixels.has_depth(items.descriptions) | bool(target.tiff_channels)
    scales = np.where(is_affected, content_key(target), "")
    keys = np.char.add(items.file_hashes, scales).tolist()
    path = cache_folder("embeddings") / f"{content_key(catalogue.VERSION, encoder.key)}.sqlite"

    def through_cache() -> tuple[dict[int, str], np.ndarray, np.ndarray]:
        with contextlib.closing(database(path)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS embeddings (key PRIMARY KEY, digest, vector)")
            known = {key for (key,) in _cached(cache, "key", keys)}
            missing = {key: row for row, key in enumerate(keys) if key not in known}
            reasons = _fill(cache, items, missing, target, encoder) if missing else {}
            problems = {row: reasons[key] for row, key in enumerate(keys) if key in reasons}
            return problems, *_read(cache, [key for key in keys if key not in reasons], encoder)

    try:
        try:
            problems, vectors, pixel_hashes = through_cache()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            log.warning("The cached embeddings in %s are damaged, and are computed again.", path)
            path.unlink(missing_ok=True)
            problems, vectors, pixel_hashes = through_cache()
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"Cannot keep embeddings in {path}: {error}. AL_JAX_CACHE names another folder."
        ) from error
    return items.without(problems), vectors, pixel_hashes


def _read(
    cache: sqlite3.Connection, keys: list[str], encoder: Encoder
) -> tuple[np.ndarray, np.ndarray]:
    """The embedding or record under each key, and its pixel hash. Only one copy is ever held."""
    rows_of = collections.defaultdict(list)
    for row, key in enumerate(keys):
        rows_of[key].append(row)
    content, pixel_hashes = np.empty((len(keys), 0), np.uint8), np.empty(len(keys), np.uint64)
    for key, digest, vector in _cached(cache, "key, digest, vector", list(rows_of)):
        if not content.size:
            content = np.empty((len(keys), len(vector)), np.uint8)
        for row in rows_of[key]:
            content[row], pixel_hashes[row] = (
                np.frombuffer(vector, np.uint8),
                int.from_bytes(digest),
            )
    if encoder.record_type:
        return content.reshape(-1).view(encoder.record_type), pixel_hashes
    return content.view("<f4"), pixel_hashes


def _cached(cache: sqlite3.Connection, columns: str, keys: list[str]) -> Iterator[tuple]:
    for first in range(0, len(keys), 900):
        some = keys[first : first + 900]
        marks = ",".join("?" * len(some))
        yield from cache.execute(f"SELECT {columns} FROM embeddings WHERE key IN ({marks})", some)


def _fill(
    cache: sqlite3.Connection,
    items: Catalogue,
    rows: dict[str, int],
    target: PixelFormat,
    encoder: Encoder,
) -> dict[str, str]:
    """Embeds the row under each key, and returns the reason for each key that failed."""
    reasons, pixel_hashes = {}, {}
    pending: list[tuple[str, bytes, bytes]] = []

    def decode(key: str) -> np.ndarray | None:
        try:
            image = pixels.decode(items.read_as_listed(rows[key]), target)
        except image_files.UNREADABLE as error:
            reasons[key] = str(error)
            return None
        pixel_hashes[key] = catalogue.pixel_hash_of(image).to_bytes(8)
        return image

    def commit() -> float:
        with cache:
            cache.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?, ?)", pending)
        pending.clear()
        return time.monotonic()

    committed = time.monotonic()
    try:
        with progress_bar("Embedding", len(items), "image", len(items) - len(rows), 1) as bar:
            for key, vector in encoder.map(decode, list(rows)):
                pending.append((key, pixel_hashes.pop(key), vector.tobytes()))
                bar.update()
                if time.monotonic() - committed > COMMIT_SECONDS:
                    committed = commit()
    finally:
        commit()
    return reasons
