"""Pretrained weights from safetensors files: ResNets named as in torchvision, and DINOv2."""

import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from flax import traverse_util

from al_jax.errors import UserError
from al_jax.files import stamp
from al_jax.models import dinov2
from al_jax.models.network import Variables

FILE_NAME = "model.safetensors"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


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
    "timm/resnet18.a1_in1k": Release(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "timm/resnet50.a1_in1k": Release(
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
}
TORCH_NAMES = {"weight": "scale", "bias": "bias", "running_mean": "mean", "running_var": "var"}


def describe(name: str) -> str:
    supervised = name.partition("@")[0] in ("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k")
    origin = ", which were trained with ImageNet's labels, not by self-supervision" * supervised
    return f"the weights {name}{origin}"


def locate(name: str) -> Path:
    """The file for a local path or a Hugging Face name, which is downloaded once."""
    path = Path(name).expanduser()
    if path.exists() or path.suffix == ".safetensors" or path.is_absolute():
        path = path / FILE_NAME if path.is_dir() else path
        if not path.is_file():
            raise UserError(f"The weights {path} do not exist.")
        return path

    import huggingface_hub

    repository, _, revision = name.partition("@")
    revision = revision or (RELEASES[name].revision if name in RELEASES else "main")
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, FILE_NAME, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, FILE_NAME, revision=revision))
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


def load_backbone(variables: Variables, name: str) -> Variables:
    """`variables` with every backbone array replaced by the pretrained one."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        stored = load_file(locate(name))
    except SafetensorError as error:
        raise UserError(f"{name} is not a safetensors file: {error}") from error
    flat = traverse_util.flatten_dict(variables)
    wanted = {".".join(path[2:]): path for path in flat if path[1] == "backbone"}
    if "positions" in wanted:
        try:
            offered = dinov2.from_transformers(stored, flat[wanted["positions"]].shape[0])
        except KeyError as error:
            raise UserError(f"{name} is no DINOv2 as transformers saves it: {error}.") from None
    else:
        offered = _from_torchvision(stored, name)
    for key, path in wanted.items():
        array = offered.pop(key, None)
        if array is None or array.shape != flat[path].shape:
            raise UserError(f"The weights {name} do not fit the model at {key}.")
        flat[path] = np.ascontiguousarray(array, np.float32)
    if unused := [key for key in offered if key.startswith(("layer", "block"))]:
        raise UserError(f"The weights {name} are for a deeper model: they have {min(unused)}.")
    return traverse_util.unflatten_dict(flat)


def _from_torchvision(stored: dict[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    # Self-supervised checkpoints put the ResNet under a prefix such as "module.encoder.".
    stem = "layer1.0.conv1.weight"
    prefixes = [key.removesuffix(stem) for key in stored if key.endswith(stem)]
    if len(prefixes) != 1:
        raise UserError(
            f"{name} must hold one ResNet with torchvision's layer names, "
            f"but holds {len(prefixes)}."
        )
    offered: dict[str, np.ndarray] = {}
    for key, array in stored.items():
        layer, _, kind = key.removeprefix(prefixes[0]).rpartition(".")
        if not key.startswith(prefixes[0]) or kind not in TORCH_NAMES:
            continue
        if array.ndim == 4:
            offered[f"{layer}.kernel"] = array.transpose(2, 3, 1, 0)
        else:
            offered[f"{layer}.{TORCH_NAMES[kind]}"] = array
    return offered
