"""Image classification sets from TensorFlow Datasets. Only `download` uses the network."""

import functools
import importlib.util
import os
from typing import Any

import numpy as np

from al_jax.data.source import Source, concatenate
from al_jax.errors import UserError, unknown

EXTRA = "the tfds extra (`pip install '.[tfds]'` in the checkout)"


def signature(name: str) -> str:
    return os.environ.get("TFDS_DATA_DIR", "")


def download(name: str) -> None:
    """Fetches the set into TFDS's own folder, unless it is there."""
    if _prepared(name):
        return
    if not _has_extra():
        raise UserError(f"Preparing {name} needs {EXTRA}.")
    tfds = _library()
    try:
        builder = tfds.builder(name.removeprefix("tfds:"), file_format="array_record")
        _image_and_label(name, builder)
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    except tfds.core.registered.DatasetNotFoundError as error:
        known = tfds.list_builders(with_community_datasets=False)
        raise unknown("TFDS dataset", name.removeprefix("tfds:"), known) from error
    except UserError:
        raise
    except Exception as error:  # Each builder fails in its own way.
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"TFDS could not prepare {name}: {reason}") from error


def open_source(name: str, labelled: bool) -> Source:
    builder = _prepared(name)
    if builder is None:
        needs = "" if _has_extra() else f"; it needs {EXTRA}"
        raise UserError(
            f"{name} is not on this machine. "
            f"Run `al_jax prepare --data={name}` where there is a network{needs}."
        )
    if "train" not in builder.info.splits:
        raise UserError(f"{name} has no train split.")
    train = _split(name, builder, "train")
    # Some sets keep their test labels secret.
    for split in ("test", "validation"):
        if split in builder.info.splits and (test := _split(name, builder, split)).ids.size:
            return concatenate(train, test)
    return train


def _split(name: str, builder: Any, split: str) -> Source:
    tfds = _library()
    image, label = _image_and_label(name, builder)
    records = builder.as_data_source(split, decoders={image: tfds.decode.SkipDecoding()})
    labels = np.array([record[label] for record in records], np.int64)
    rows = np.flatnonzero(labels >= 0)
    names = np.array(builder.info.features[label].names)
    is_test = np.full(len(rows), split != "train")
    return Source(rows, names[labels[rows]], is_test, lambda row: records[int(rows[row])][image])


def _image_and_label(name: str, builder: Any) -> tuple[str, str]:
    features, keys = _library().features, list(builder.info.supervised_keys or ())
    found = [builder.info.features[key] for key in keys if isinstance(key, str)]
    if not (
        len(found) == 2
        and isinstance(found[0], features.Image)
        and isinstance(found[1], features.ClassLabel)
    ):
        raise UserError(f"{name} is not a set of images with one class each.")
    return keys[0], keys[1]


def _prepared(name: str) -> Any:
    tfds = _library()
    try:
        builder = tfds.core.read_only_builder.builder_from_files(name.removeprefix("tfds:"))
    except (tfds.core.registered.DatasetNotFoundError, ValueError):
        return None
    if builder.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
        raise UserError(
            f"{builder.data_dir} is not in the ArrayRecord format. Set TFDS_DATA_DIR to another "
            f"folder and run `al_jax prepare --data={name}`."
        )
    return builder


def _has_extra() -> bool:
    return all(importlib.util.find_spec(name) for name in ("tensorflow", "importlib_resources"))


@functools.cache
def _library() -> Any:
    """TFDS, with its look-ups of Google's cloud and the community index turned off."""
    os.environ.setdefault("NO_GCE_CHECK", "true")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import read_only_builder, visibility  # noqa: F401
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True
    visibility.set_availables([visibility.DatasetType.TFDS_PUBLIC])
    return tfds
