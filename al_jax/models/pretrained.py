"""The families of pretrained networks, each with its own file layout and pixel normalisation."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from flax import traverse_util

from al_jax.errors import UserError
from al_jax.models import dinov2, resnet, siglip, weights
from al_jax.models.network import Variables

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Family(NamedTuple):
    backbone: type
    layout: str  # How its files are laid out, for an error message.
    # From a file's arrays, and the backbone's shapes by dotted name, to arrays under those names.
    # It raises KeyError or ValueError for a file that is laid out otherwise.
    convert: Callable[[Mapping[str, np.ndarray], dict[str, Any]], dict[str, np.ndarray]]
    pixel_mean: tuple[float, ...]
    pixel_std: tuple[float, ...]


FAMILIES = {
    "dinov2": Family(
        dinov2.DINOv2,
        "a DINOv2 as transformers saves it",
        dinov2.from_transformers,
        IMAGENET_MEAN,
        IMAGENET_STD,
    ),
    "siglip": Family(
        siglip.SigLIP,
        "a SigLIP 2 of fixed resolution as transformers saves it",
        siglip.from_transformers,
        (0.5,),
        (0.5,),
    ),
    "resnet": Family(
        resnet.ResNet,
        "one ResNet with torchvision's layer names",
        resnet.from_torchvision,
        IMAGENET_MEAN,
        IMAGENET_STD,
    ),
}


def family_of(backbone: type) -> Family:
    """A model that derives from no family's backbone takes torchvision's names, as ResNets do."""
    families = (family for family in FAMILIES.values() if issubclass(backbone, family.backbone))
    return next(families, FAMILIES["resnet"])


def load_backbone(variables: Variables, family: Family, name: str) -> Variables:
    """`variables` with every backbone array replaced by the one in the weights called `name`."""
    flat = traverse_util.flatten_dict(variables)
    paths = {".".join(path[2:]): path for path in flat if path[1] == "backbone"}
    shapes = {key: flat[path].shape for key, path in paths.items()}
    stored = weights.read(name)
    try:
        converted = family.convert(stored, shapes)
    except KeyError as error:
        raise UserError(f"{name} must hold {family.layout}, but lacks {error}.") from None
    except ValueError as error:
        raise UserError(f"{name} must hold {family.layout}, but {error}.") from None
    for key, path in paths.items():
        array = converted.pop(key, None)
        if array is None or array.shape != shapes[key]:
            raise UserError(f"The weights {name} do not fit the model at {key}.")
        flat[path] = np.ascontiguousarray(array, np.float32)
    if unused := [key for key in converted if key.startswith(("layer", "block"))]:
        raise UserError(f"The weights {name} are for a deeper model: they have {min(unused)}.")
    return traverse_util.unflatten_dict(flat)
