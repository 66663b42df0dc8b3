"""Folders of images. Where labels are asked for, the layout is `[train|test/]<class>/<image>`."""

import collections
import dataclasses
import os
import re
import unicodedata
from pathlib import Path

import numpy as np

from al_jax.data.source import Source
from al_jax.errors import UserError
from al_jax.utils.files import stamp

READABLE = ".jpg .jpeg .jpe .jfif .png .tif .tiff .webp .bmp .gif .ppm .pgm .avif .jp2"
# These are reported as skipped, where other files are passed over.
UNSUPPORTED = ".heic .heif .jxl .dng .cr2 .cr3 .nef .arw .dcm .czi .nd2 .lif .svs"
IMAGE_SUFFIXES = frozenset(f"{READABLE} {UNSUPPORTED}".split())
# The names that people and tools give to the parts of a dataset.
PARTS = {
    "train": "train(ing)?",
    "test": "test(ing)?",
    "validation": "val(id(ation)?)?",
}


def part_named(folder_name: str) -> str | None:
    """The key in PARTS for a folder such as `Training` or `val_set`."""
    for part, pattern in PARTS.items():
        if re.fullmatch(f"{pattern}([ _-]?(set|data|images))?", folder_name, re.IGNORECASE):
            return part
    return None


def means_no_label(folder_name: str) -> bool:
    return bool(re.fullmatch("_*(unlabell?ed|unsorted|no[ _-]?label)", folder_name, re.IGNORECASE))


def signature(name: str) -> list[str]:
    return [stamp(f"{name}/{path}") for path in images_below(Path(name))]


def open_source(name: str, labelled: bool) -> Source:
    root, paths = Path(name), images_below(Path(name))
    if not paths:
        raise UserError(f"There are no images in {root}.")
    return _class_folders(root, paths) if labelled else files(root, paths)


def files(root: Path, paths: list[str]) -> Source:
    blank, is_test = np.full(len(paths), ""), np.zeros(len(paths), bool)
    return Source(np.array(paths), blank, is_test, lambda row: root / paths[row], folder=root)


def parts_in(paths: list[str]) -> dict[str, str]:
    """The key in PARTS for each top folder that is one, and has class folders in it."""
    tops = {path.partition("/")[0] for path in paths if path.count("/") > 1}
    return {top: part for top in tops if (part := part_named(top))}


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
        found += [
            prefix + e.name
            for e in entries
            if e.name[e.name.rfind(".") :].lower() in IMAGE_SUFFIXES and not _is_folder(e)
        ]
        # The front of the queue goes first, so the parts are put there last.
        for child in sorted(children, key=lambda entry: part_named(entry.name) is not None):
            path = prefix + child.name
            waits = child.is_symlink() and not part_named(path.partition("/")[0])
            (pending.append if waits else pending.appendleft)((Path(child.path), f"{path}/"))
    return sorted(found)


def _is_folder(entry: os.DirEntry) -> bool:
    """A link that leads round in a circle is none."""
    return Path(entry.path).is_dir() if entry.is_symlink() else entry.is_dir()


def _class_folders(root: Path, paths: list[str]) -> Source:
    parts = parts_in(paths)
    if parts and "train" not in parts.values():
        if "test" in parts.values():
            raise UserError(f"{root} has a test folder, but no train folder beside it.")
        parts = {}
    test_part = "test" if "test" in parts.values() else "validation"
    used = [top for top, part in parts.items() if part in ("train", test_part)]
    rows = [path.split("/") for path in paths]
    unused = sorted({row[0] for row in rows} - {*used}) if parts else []
    rows = [row for row in rows if not parts or row[0] in used]
    depth = 1 if parts else 0
    if loose := [row for row in rows if len(row) < depth + 2]:
        raise UserError(
            f"{root.joinpath(*loose[0])} is in no class folder ({len(loose)} such in all). "
            "The layout must be [train|test/]<class>/<image>."
        )
    # macOS stores accents apart from their letters, so a class may be spelt in two ways.
    spellings: dict[str, str] = {}
    labels = [spellings.setdefault(unicodedata.normalize("NFC", r[depth]), r[depth]) for r in rows]
    return dataclasses.replace(
        files(root, ["/".join(row) for row in rows]),
        labels=np.array(labels),
        is_test=np.array([parts.get(row[0]) == test_part for row in rows]),
        tests_on_validation=test_part == "validation",
        unused=tuple(unused),
    )
