"""Folders of images. Where labels are asked for, the layout is `[train|test/]<class>/<image>`."""

import collections
import contextlib
import dataclasses
import fnmatch
import logging
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from al_jax.data import layout
from al_jax.data.formats import dicom
from al_jax.data.layout import part_named
from al_jax.data.source import Source
from al_jax.errors import UserError
from al_jax.utils.files import stamp

log = logging.getLogger(__name__)
READABLE = ".jpg .jpeg .jpe .jfif .png .tif .tiff .webp .bmp .gif .ppm .pgm .avif .jp2"
READABLE += " .heic .heif .hif .dcm .dicom"
# These are reported as skipped, where other files are passed over.
UNSUPPORTED = ".jxl .dng .cr2 .cr3 .nef .arw .czi .nd2 .lif .svs"
IMAGE_SUFFIXES = frozenset(f"{READABLE} {UNSUPPORTED}".split())
# A DICOM file may have no suffix, or end in the digits of its UID.
MAYBE_DICOM = re.compile(r"[^.]+|.*\.\d+")


def signature(name: str) -> list[str]:
    return [stamp(f"{name}/{path}") for path in images_below(Path(name))]


def open_source(name: str, labelled: bool, exclude: Sequence[str] = ()) -> Source:
    root, every = Path(name), images_below(Path(name))
    if len(paths := _included(every, exclude)) < len(every):
        log.info("Excluding %d of the %d files in %s.", len(every) - len(paths), len(every), root)
    if not paths:
        raise UserError(f"There are no images in {root}{' but the excluded' if every else ''}.")
    return _class_folders(root, paths) if labelled else files(root, paths)


def unmatched(name: str, globs: Sequence[str]) -> list[str]:
    """Those of the `globs` that exclude no file."""
    paths = images_below(Path(name))
    return [glob for glob in globs if len(_included(paths, [glob])) == len(paths)]


def files(root: Path, paths: list[str]) -> Source:
    blank, is_test = np.full(len(paths), ""), np.zeros(len(paths), bool)
    return Source(np.array(paths), blank, is_test, lambda row: root / paths[row], folder=root)


def images_below(root: Path) -> list[str]:
    """Sorted relative paths, without hidden files and what archivers and file servers leave.

    A folder that links lead to is listed once: in a dataset's part if it can be, and otherwise
    under its own name.
    """
    found: list[str] = []
    seen: set[Path] = set()
    pending = collections.deque([(root, "")])
    while pending:
        folder, prefix = pending.popleft()
        real = folder.resolve()
        if real in seen or real in root.resolve().parents:
            continue
        seen.add(real)
        with os.scandir(folder) as listing:
            entries = [e for e in listing if not e.name.startswith((".", "__MACOSX", "@eaDir"))]
        children = sorted((e for e in entries if _is_folder(e)), key=lambda entry: entry.name)
        found += [prefix + entry.name for entry in entries if _is_image(entry)]
        # The front of the queue goes first, so the parts are put there last.
        for child in sorted(children, key=lambda entry: part_named(entry.name) is not None):
            path = prefix + child.name
            waits = child.is_symlink() and not part_named(path.partition("/")[0])
            (pending.append if waits else pending.appendleft)((Path(child.path), f"{path}/"))
    return sorted(found)


def _is_folder(entry: os.DirEntry) -> bool:
    """A link that leads round in a circle is none."""
    return Path(entry.path).is_dir() if entry.is_symlink() else entry.is_dir()


def _is_image(entry: os.DirEntry) -> bool:
    if entry.name[entry.name.rfind(".") :].lower() in IMAGE_SUFFIXES:
        return not _is_folder(entry)
    path = Path(entry.path)
    if entry.name == "DICOMDIR" or not (MAYBE_DICOM.fullmatch(entry.name) and path.is_file()):
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        return dicom.is_dicom(file.read(dicom.PREAMBLE))
    return False


def _included(paths: list[str], exclude: Sequence[str]) -> list[str]:
    """A glob may match a file or a folder, at any depth and in any letter case."""
    if not exclude:
        return paths
    globs = [
        glob.replace("\\", "/").removeprefix("./").replace("**/", "*").strip("/")
        for glob in exclude
    ]
    excluded = re.compile("|".join(fnmatch.translate(f"*/{glob}/*") for glob in globs), re.I)
    return [path for path in paths if not excluded.match(f"/{path}/")]


def _class_folders(root: Path, paths: list[str]) -> Source:
    places = layout.places(paths)
    parts = {place.part for place in places if place.part and place.label}
    if "test" in parts and "train" not in parts:
        raise UserError(f"{root} has a test folder, but no train folder beside it.")
    test_part = "test" if "test" in parts else "validation"
    used = {"train", test_part} & parts or {""}
    unused = {
        place.top or path
        for path, place in zip(paths, places, strict=True)
        if place.part not in used
    }
    kept = {path: place for path, place in zip(paths, places, strict=True) if place.part in used}
    if loose := [path for path, place in kept.items() if not place.label]:
        raise UserError(
            f"{root / loose[0]} is in no class folder ({len(loose)} such in all). "
            "The layout must be [train|test/]<class>/<image>."
        )
    # macOS stores accents apart from their letters, so a class may be spelt in two ways.
    spellings: dict[str, str] = {}
    labels = [
        spellings.setdefault(unicodedata.normalize("NFC", p.label), p.label) for p in kept.values()
    ]
    if all(layout.part_named(label) for label in labels) and len(set(labels)) > 1:
        raise UserError(
            f"{root} has parts, but no class folders in them. If a sheet has its labels, make an "
            "experiment's data with `al_jax embed --data=FOLDER --labels=SHEET`."
        )
    return dataclasses.replace(
        files(root, list(kept)),
        labels=np.array(labels),
        is_test=np.array([place.part == test_part and "train" in parts for place in kept.values()]),
        tests_on_validation=test_part == "validation",
        unused=tuple(sorted(unused)),
    )
