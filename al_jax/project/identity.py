"""Records which files are one image, and which image is an edit of another.

Files with the same pixels are one image, whatever their names and tags. It is named by the content
of the first of them to be seen, so the name outlasts that file, and any change in how we decode.
"""

import contextlib

from al_jax.data import catalogue, image_files, pixels
from al_jax.data.catalogue import Catalogue
from al_jax.data.decoded import Decoded
from al_jax.data.images import fingerprint
from al_jax.data.pixels import PixelFormat
from al_jax.labels.store import LabelStore, Record


def register_pool(store: LabelStore, files: Decoded) -> None:
    listing = fingerprint(files.ids, files.contents, files.digests)
    with store.transaction() as labels:
        if store.listing() == listing:
            return
        contents = files.contents.tolist()
        digests = dict(zip(contents, files.digests.astype(str).tolist(), strict=True))
        recorded = store.pixels()
        image_of = _images([*recorded, *digests.items()], digests)

        # A new image that has taken the name of one that is gone is an edit of that one.
        before, now = (
            store.files(),
            dict(zip(files.ids.astype(str).tolist(), contents, strict=True)),
        )
        seen = {content for content, _ in recorded} | set(before.values())
        edited = {
            id: before[id]
            for id, content in now.items()
            if id in before and before[id] not in image_of and image_of[content] not in seen
        }
        audit = labels.audit
        if heirs := {id: now[id] for id, old in edited.items() if labels.image(old) in audit}:
            store.add_record(Record("audit", "", heirs))
        store.add_links(
            {
                content: image
                for content, image in image_of.items()
                if image != labels.image(content)
            },
            {image_of[now[id]]: old for id, old in edited.items()},
        )
        store.add_pixels(digests.items())
        store.set_files({id: c for id, c in now.items() if before.get(id) != c}, listing)


def register_copies(store: LabelStore, copies: Catalogue, target: PixelFormat) -> None:
    """Finds the images of files from outside the pool, which may have been tagged since copying."""
    recorded, labels = store.pixels(), store.labels()
    seen, content_with = {c for c, _ in recorded}, {digest: c for c, digest in recorded}
    digests = {}
    for row, content in enumerate(copies.contents.tolist()):
        if content not in seen:
            with contextlib.suppress(*image_files.UNREADABLE):
                digest = str(catalogue.digest_of(pixels.decode(copies.read_as_listed(row), target)))
                if digest in content_with:
                    digests[content] = digest
    with store.transaction():
        store.add_pixels(digests.items())
        store.add_links({c: labels.image(content_with[d]) for c, d in digests.items()}, {})


def _images(recorded: list[tuple[str, str]], present: dict[str, str]) -> dict[str, str]:
    """The image of each `present` content, and of each earlier one that had its pixels.

    Both pair contents with digests. A content has had several if the pixel format has changed.
    """
    group_of = dict(present)
    group_of_digest = {digest: digest for digest in present.values()}
    for content, digest in reversed(recorded):
        if content in group_of:
            group_of_digest.setdefault(digest, group_of[content])
        elif digest in group_of_digest:
            group_of[content] = group_of_digest[digest]
    first: dict[str, str] = {}
    return {c: first.setdefault(group_of[c], c) for c, _ in recorded if c in group_of}
