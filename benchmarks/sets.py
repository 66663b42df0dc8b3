"""Lays out the public sets of docs/results.md as folders of class folders.

    python -m benchmarks.sets OUT NAME=SOURCE...

SOURCE is a clone of the set's repository, or for `fashion` the folder of its IDX files, and
`digits` needs none. A file's name starts with its group, whose images a split keeps together.
"""

import gzip
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

# Exposures of one tile have numbers closer than this.
TILE_GAP = 150
FASHION = ("T-shirt", "trousers", "pullover", "dress", "coat")
FASHION += ("sandal", "shirt", "sneaker", "bag", "ankle boot")


class Item(NamedTuple):
    image: Path | np.ndarray
    label: str
    group: str = ""


def boards(source: Path) -> Iterator[Item]:
    """Each board in only one of its two forms."""
    faulty = sorted(source.glob("PCBData/*/*/*_test.jpg"))
    for place, row in enumerate(np.random.default_rng(0).permutation(len(faulty))[:900]):
        if place < 250:
            yield Item(faulty[row], "faulty")
        else:
            yield Item(faulty[row].with_name(faulty[row].name.replace("test", "temp")), "sound")


def tiles(source: Path) -> Iterator[Item]:
    for folder in sorted(source.glob("MT_*")):
        label, last, tile = folder.name.removeprefix("MT_").lower(), -TILE_GAP, 0
        numbered = sorted((int(p.stem.split("_")[-1]), p) for p in folder.glob("Imgs/*.jpg"))
        for number, path in numbered:
            tile, last = tile + (number - last >= TILE_GAP), number
            yield Item(path, label, f"{label}{tile}")


def steel(source: Path) -> Iterator[Item]:
    for path in sorted(source.glob("IMAGES/*.jpg")):
        yield Item(path, path.stem.rpartition("_")[0])


def fashion(source: Path) -> Iterator[Item]:
    images = gzip.decompress((source / "train-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((source / "train-labels-idx1-ubyte.gz").read_bytes())[8:]
    for image, label in zip(np.frombuffer(images, "u1").reshape(-1, 28, 28), labels, strict=True):
        yield Item(image, FASHION[label])


def digits(source: Path) -> Iterator[Item]:
    bundled = load_digits()
    for image, label in zip(bundled.images, bundled.target, strict=True):
        yield Item(np.rint(image * 255 / 16).astype(np.uint8), str(label))


def in_folders(folder: Path) -> Iterator[Item]:
    for path in sorted(folder.glob("*/*.*")):
        if path.parent.name != "BACKGROUND_Google":
            yield Item(path, path.parent.name)


# How to list each set, and how many of its images are drawn.
SETS = {
    "boards": (boards, 900),
    "tiles": (tiles, 1344),
    "mri": (lambda source: in_folders(source / "Training"), 1200),
    "neu": (steel, 900),
    "cifar10": (lambda source: in_folders(source / "train"), 2400),
    "cifar100": (lambda source: in_folders(source / "train"), 3000),
    "caltech101": (lambda source: in_folders(source / "101_ObjectCategories"), 3000),
    "fashion": (fashion, 1500),
    "digits": (digits, 1200),
}


def lay_out(out: Path, name: str, source: str) -> None:
    listing, count = SETS[name]
    items = list(listing(Path(source)))
    for number, row in enumerate(np.random.default_rng(0).permutation(len(items))[:count]):
        image, label, group = items[row]
        (folder := out / name / label).mkdir(parents=True, exist_ok=True)
        stem = f"{group or number}_{number}"
        if isinstance(image, Path):
            shutil.copyfile(image, folder / (stem + image.suffix))
        else:
            Image.fromarray(image).save(folder / f"{stem}.png")


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        name, _, source = argument.partition("=")
        lay_out(Path(sys.argv[1]), name, source)
