"""Records which files are one image, and which image is an edit of another.

Files with the same pixels are one image, whatever their names and tags. It is named by the hash
of the first of them to be seen, so the name outlasts that file, and any change in how we decode.
"""

import contextlib

from al_jax.data import catalogue, image_files, pixels
from al_jax.data.catalogue import Catalogue
from al_jax.data.decoded import Decoded
from al_jax.data.pixels import PixelFormat
from al_jax.project.store import LabelStore, Record
from al_jax.utils.files import fingerprint


def register_pool(store: LabelStore, files: Decoded) -> None:
    listing = fingerprint(files.ids, files.file_hashes, files.pixel_hashes)
    with store.transaction() as labels:
        if store.listing() == listing:
            return
        file_hashes = files.file_hashes.tolist()
        pixel_hashes = dict(zip(file_hashes, files.pixel_hashes.astype(str).tolist(), strict=True))
        recorded = store.pixels()
        image_of = _images([*recorded, *pixel_hashes.items()], pixel_hashes)

        # A new image that has taken the name of one that is gone is an edit of that one.
        before, now = (
            store.files(),
            dict(zip(files.ids.astype(str).tolist(), file_hashes, strict=True)),
        )
        seen = {file_hash for file_hash, _ in recorded} | set(before.values())
        edited = {
            id: before[id]
            for id, file_hash in now.items()
            if id in before and before[id] not in image_of and image_of[file_hash] not in seen
        }
        audit = labels.audit
        if heirs := {id: now[id] for id, old in edited.items() if labels.image(old) in audit}:
            store.add_record(Record("audit", "", heirs))
        store.add_links(
            {
                file_hash: image
                for file_hash, image in image_of.items()
                if image != labels.image(file_hash)
            },
            {image_of[now[id]]: old for id, old in edited.items()},
        )
        store.add_pixels(pixel_hashes.items())
        store.set_files({id: c for id, c in now.items() if before.get(id) != c}, listing)


def register_copies(store: LabelStore, copies: Catalogue, target: PixelFormat) -> None:
    """Finds the images of files from outside the pool, which may have been tagged since copying."""
    recorded, labels = store.pixels(), store.labels()
    seen, file_with = {c for c, _ in recorded}, {pixel_hash: c for c, pixel_hash in recorded}
    pixel_hashes = {}
    for row, file_hash in enumerate(copies.file_hashes.tolist()):
        if file_hash not in seen:
            with contextlib.suppress(*image_files.UNREADABLE):
                pixel_hash = str(
                    catalogue.pixel_hash_of(pixels.decode(copies.read_as_listed(row), target))
                )
                if pixel_hash in file_with:
                    pixel_hashes[file_hash] = pixel_hash
    with store.transaction():
        store.add_pixels(pixel_hashes.items())
        store.add_links({c: labels.image(file_with[d]) for c, d in pixel_hashes.items()}, {})


def _images(recorded: list[tuple[str, str]], present: dict[str, str]) -> dict[str, str]:
    """The image of each `present` file hash, and of each earlier one that had its pixels.

    Both pair file hashes with pixel hashes. A file has had several if the pixel format has changed.
    """
    group_of = dict(present)
    group_of_pixels = {pixel_hash: pixel_hash for pixel_hash in present.values()}
    for file_hash, pixel_hash in reversed(recorded):
        if file_hash in group_of:
            group_of_pixels.setdefault(pixel_hash, group_of[file_hash])
        elif pixel_hash in group_of_pixels:
            group_of[file_hash] = group_of_pixels[pixel_hash]
    first: dict[str, str] = {}
    return {c: first.setdefault(group_of[c], c) for c, _ in recorded if c in group_of}
