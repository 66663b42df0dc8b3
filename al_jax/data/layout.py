"""Which part and class a file is in, by the folders that people and tools put it in."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# The names of the parts of a dataset.
PARTS = {"train": "train(ing)?", "test": "test(ing)?", "validation": "val(id(ation)?)?"}
# Hugging Face's further names, which count only beside another part.
FURTHER = {"test": "|eval(uation)?", "validation": "|dev"}

# Folders that are no class. CVAT calls its only subset `default`.
WRAPPERS = ("images", "data", "dataset", "default")


class Place(NamedTuple):
    part: str  # A key of PARTS, or "".
    top: str  # The path of its part's folder, or of the folder that stands beside the parts.
    label: str  # Blank if it is in no class folder.


def part_named(folder_name: str) -> str | None:
    """The key in PARTS for a folder such as `Training` or `val_set`."""
    for part, pattern in PARTS.items():
        if re.fullmatch(f"{pattern}([ _-]?(set|data|images))?", folder_name, re.IGNORECASE):
            return part
    return None


def means_no_label(folder_name: str) -> bool:
    return bool(re.fullmatch("_*(unlabell?ed|unsorted|no[ _-]?label)", folder_name, re.IGNORECASE))


def places(paths: Sequence[str]) -> list[Place]:
    """For paths laid out as `[wrappers/][part/[wrappers/]]<class>/[subfolders/]<image>`."""
    folders = [path.split("/")[:-1] for path in paths]
    outer = _wrappers(folders)
    by_top: dict[str, list[list[str]]] = {}
    for each in folders:
        if len(each) > outer:
            by_top.setdefault(each[outer], []).append(each[outer + 1 :])
    inner = {top: _inner_wrappers(top, below) for top, below in by_top.items()}
    parts = _parts(list(by_top))
    if not any(below[inner[top] :] for top in parts for below in by_top[top]):
        parts = {}  # With no class folders in them, these are classes, as the trains of CIFAR-100.

    def place(names: list[str]) -> Place:
        top = "".join(names[outer : outer + 1])
        if not parts:
            return Place("", "", top)
        label = "".join(names[outer + 1 + inner.get(top, 0) :][:1])
        return Place(parts.get(top, ""), "/".join(names[: outer + 1]), label)

    return [place(each) for each in folders]


def _wrappers(folders: list[list[str]]) -> int:
    """How many folders only hold one more, above several classes or parts."""
    for depth, names in enumerate(zip(*folders, strict=False)):
        if len(set(names)) > 1:
            return depth
    return 0


def _inner_wrappers(top: str, below: list[list[str]]) -> int:
    """Only by name, since a part may also hold a single class with folders of its own."""
    (first, *others) = {"".join(names[:1]) for names in below}
    return int(not others and (first == top or first.lower() in WRAPPERS))


def unclear_wrapper(paths: Sequence[str]) -> str | None:
    """The one folder that holds all the others, if it could as well be the only class."""
    folders = [path.split("/")[:-1] for path in paths]
    outer = folders[0][: _wrappers(folders)]
    has_parts = any(place.part for place in places(paths))
    is_clear = has_parts or all(name.lower() in WRAPPERS or part_named(name) for name in outer)
    return None if is_clear else "/".join(outer)


def _parts(tops: list[str]) -> dict[str, str]:
    """A longer name, such as `seg_train`, may be a class's. It counts only beside another part."""
    loose = {
        top: part
        for top in tops
        for part, pattern in PARTS.items()
        if re.search(f"(^|[ _.-])({pattern}{FURTHER.get(part, '')})([ _.\\d-]|$)", top.lower())
    }
    exact = {top: part for top in tops if (part := part_named(top))}
    kinds = {*loose.values(), *exact.values()}
    return loose | exact if "train" in kinds and len(kinds) > 1 else exact
