"""Folders of images. Where labels are asked for, the layout is `[train|test/]<class>/<image>`."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from al_jax.data.source import Source
from al_jax.errors import UserError
from al_jax.files import stamp

READABLE = ".jpg .jpeg .jpe .jfif .png .tif .tiff .webp .bmp .gif .ppm .pgm .avif .jp2"
# These are reported as skipped, where other files are passed over.
UNSUPPORTED = ".heic .heif .jxl .dng .cr2 .cr3 .nef .arw .dcm .czi .nd2 .lif .svs"
IMAGE_SUFFIXES = frozenset(f"{READABLE} {UNSUPPORTED}".split())


def signature(name: str) -> list[str]:
    return [stamp(f"{name}/{path}") for path in images_below(Path(name))]


def open_source(name: str, labelled: bool) -> Source:
    root, paths = Path(name), images_below(Path(name))
    if not paths:
        raise UserError(f"There are no images in {root}.")
    if not labelled:
        return files(root, paths)
    rows = [path.split("/") for path in paths]
    tops = {parts[0].lower() for parts in rows if len(parts) > 2}
    depth = 1 if "train" in tops else 0
    if depth:
        rows = [parts for parts in rows if parts[0].lower() in ("train", "test")]
    elif "test" in tops:
        raise UserError(f"{root} has a test folder, but no train folder beside it.")
    if loose := [parts for parts in rows if len(parts) < depth + 2]:
        raise UserError(
            f"{root.joinpath(*loose[0])} is in no class folder ({len(loose)} such in all). "
            "The layout must be [train|test/]<class>/<image>."
        )
    return dataclasses.replace(
        files(root, ["/".join(parts) for parts in rows]),
        labels=np.array([parts[depth] for parts in rows]),
        is_test=np.array([bool(depth) and parts[0].lower() == "test" for parts in rows]),
    )


def files(root: Path, paths: list[str]) -> Source:
    blank, is_test = np.full(len(paths), ""), np.zeros(len(paths), bool)
    return Source(np.array(paths), blank, is_test, lambda row: root / paths[row], folder=root)


def images_below(root: Path) -> list[str]:
    """Sorted relative paths, without hidden files and what archivers and file servers leave."""
    found = []
    for folder, children, names in os.walk(root, followlinks=True, onerror=_refuse):
        here = Path(folder)
        children[:] = [
            child
            for child in children
            if not child.startswith((".", "__MACOSX", "@eaDir"))
            and not here.resolve().is_relative_to((here / child).resolve())
        ]
        prefix = "".join(f"{part}/" for part in here.relative_to(root).parts)
        found += [
            prefix + file
            for file in names
            if not file.startswith(".") and file[file.rfind(".") :].lower() in IMAGE_SUFFIXES
        ]
    return sorted(found)


def _refuse(error: OSError) -> None:
    raise error
