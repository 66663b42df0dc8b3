"""Finds and reads safetensors files of pretrained weights, on disk or on the Hugging Face hub."""

import functools
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors

from al_jax.errors import UserError
from al_jax.utils.files import stamp

FILE_NAME = "model.safetensors"


class Release(NamedTuple):
    revision: str  # The commit on the hub.
    sha256: str  # Of its file.


# What the bundled configs and the published figures use. NAME@REVISION names any other commit.
RELEASES = {
    "facebook/dinov2-small": Release(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "facebook/dinov2-base": Release(
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    "google/siglip2-base-patch16-224": Release(
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
    ),
    "timm/resnet18.a1_in1k": Release(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "timm/resnet50.a1_in1k": Release(
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
}
SUPERVISED = ("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k")


def describe(name: str) -> str:
    if name.partition("@")[0] in SUPERVISED:
        return (
            f"the weights {name}, "
            "which were trained with ImageNet's labels, not by self-supervision"
        )
    return f"the weights {name}"


def locate(name: str, file_name: str = FILE_NAME) -> Path:
    """The weights, or a file beside them, for a local path or a Hugging Face name.

    The latter is downloaded once.
    """
    path = Path(name).expanduser()
    if path.exists() or path.suffix == ".safetensors" or path.is_absolute():
        path = path / FILE_NAME if path.is_dir() else path
        if file_name != FILE_NAME:
            path = path.with_name(file_name)
        if not path.is_file():
            raise UserError(f"The weights {path} do not exist.")
        return path

    import huggingface_hub

    repository, _, revision = name.partition("@")
    revision = revision or (RELEASES[name].revision if name in RELEASES else "main")
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, file_name, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, file_name, revision=revision))
    except Exception as error:  # The client raises its own, its HTTP library's and OS errors.
        raise UserError(
            f"The weights {name!r} are neither a file nor in the cache, and the hub did not give "
            "them. Check the name, or run `al_jax prepare` where there is a network."
        ) from error


def digest(file: Path) -> str:
    return _digest(file, stamp(str(file)))


@functools.cache
def _digest(file: Path, version: str) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def content_name(name: str) -> str:
    """The same for the same weights, wherever they are: a name in RELEASES, or a digest."""
    if name in RELEASES:
        return name
    found = digest(locate(name))
    return next((key for key, each in RELEASES.items() if each.sha256 == found), found[:20])


class Stored(Mapping[str, np.ndarray]):
    """A file's arrays, each read only when it is asked for."""

    def __init__(self, file: Path) -> None:
        self._file = safetensors.safe_open(file, "numpy")
        self._names = dict.fromkeys(self._file.keys())

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return self._file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def rows(self, name: str, numbers: np.ndarray) -> np.ndarray:
        """`self[name][numbers]`, without reading the other rows."""
        table = self._file.get_slice(name)
        rows = [table[number : number + 1] for number in numbers.ravel().tolist()]
        return np.concatenate(rows).reshape(*numbers.shape, -1)


def read(name: str) -> Stored:
    try:
        return Stored(locate(name))
    except safetensors.SafetensorError as error:
        raise UserError(f"{name} is not a safetensors file: {error}") from error
