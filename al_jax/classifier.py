"""A frozen classifier, which `al_jax export` writes and `al_jax.load` reads."""

import dataclasses
import functools
import json
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from flax import traverse_util
from PIL import Image, ImageOps

from al_jax import data, parallel
from al_jax.config import Config, flatten, update
from al_jax.data import image_files, pixels
from al_jax.data.catalogue import Catalogue
from al_jax.data.decoded import Decoded
from al_jax.data.images import Images
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.learners import learner_type
from al_jax.learners.base import Predictor
from al_jax.models.encoder import Encoder
from al_jax.utils.files import output_folder, write_atomically, write_json

FORMAT = 1
ABOUT, WEIGHTS = "classifier.json", "weights.safetensors"
CHUNK = 1024
SMALLEST_SIDE = 4


class Prediction(NamedTuple):
    label: str
    confidence: float


@dataclasses.dataclass
class Classifier:
    """Weights, preprocessing and class names. An image's result does not depend on its batch."""

    config: Config  # Resolved.
    classes: list[str]
    pixel_format: PixelFormat
    weights: dict[str, Any]  # The learner's. An export adds any pretrained "encoder".
    takes_images: bool = True  # False if it learnt from embeddings whose network is unknown.
    devices: parallel.Devices = dataclasses.field(default_factory=lambda: parallel.Devices(1))

    def predict(self, inputs: Any) -> list[Prediction]:
        """A label and a confidence for each image.

        `inputs` is a path, a Pillow image, an array [H, W] or [H, W, C], or a sequence of paths,
        Pillow images or arrays, such as [N, H, W] or [N, H, W, C]. A classifier over frozen
        embeddings also takes those, as floats [N, D].

        Raises:
          ValueError: An image cannot be read. The message names it.
        """
        rows = self.probabilities(inputs)
        return [Prediction(self.classes[row.argmax()], float(row.max())) for row in rows]

    def probabilities(self, inputs: Any) -> np.ndarray:
        """[N, C], with a column for each of `classes`."""
        items = _as_items([inputs] if self._is_one_grey_image(inputs) else inputs)
        blocks = [np.empty((0, len(self.classes)), np.float32)]
        for first in range(0, len(items), CHUNK):
            batch = self._prepared(items, range(first, min(first + CHUNK, len(items))))
            blocks.append(self.score(Images.of(batch)))
        return np.concatenate(blocks)

    def classify(self, items: Catalogue) -> tuple[Decoded, np.ndarray]:
        """The readable ones of the `items`, through the caches, and their probabilities."""
        if not items.source.is_embedded:
            self._require_images()
        files = data.prepare(items, self.pixel_format, self._encoder)
        return files, self.score(files.images)

    def score(self, images: Images) -> np.ndarray:
        """The probabilities of decoded images, or for a frozen network of their embeddings."""
        return self._predictor.probabilities(images)

    def features(self, images: Images) -> np.ndarray:
        """What the last layer reads. Over a frozen network, that is the embeddings as they are."""
        return self._predictor.features(images)

    def save(self, folder: Path) -> None:
        """Writes what `load` reads."""
        weights = dict(self.weights)
        if self._encoder and self.takes_images:
            weights["encoder"] = self._encoder.variables
        flat = traverse_util.flatten_dict(weights, sep="/")
        folder.mkdir(parents=True, exist_ok=True)
        # The weights go first and come last. A stop half way then leaves no mismatched pair, and
        # no weights that the next export would take for a stranger's.
        (folder / WEIGHTS).unlink(missing_ok=True)
        # An export is passed on, and should not tell where its data was kept.
        settings = flatten(self.config) | {"data.source": ""}
        settings |= {name: Path(settings[name]).name for name in ("weights", "pretrain.weights")}
        about = {"format": FORMAT, "classes": self.classes, "takes_images": self.takes_images}
        write_json(
            folder / ABOUT,
            about | {"pixel_format": self.pixel_format._asdict(), "config": settings},
        )
        arrays = {name: np.array(array, order="C") for name, array in flat.items()}
        write_atomically(folder / WEIGHTS, safetensors.numpy.save(arrays))

    @functools.cached_property
    def _encoder(self) -> Encoder | None:
        return learner_type(self.config).encoder(self.config, self.weights.get("encoder"))

    @functools.cached_property
    def _predictor(self) -> Predictor:
        config, classes = self.config, len(self.classes)
        return learner_type(config).predictor(config, classes, self.weights, self.devices)

    def _is_one_grey_image(self, inputs: Any) -> bool:
        """Whether `inputs` is pixels [H, W], and not embeddings [N, D], though W may equal D."""
        if not self.takes_images or len(getattr(inputs, "shape", ())) != 2:
            return False
        values = np.asarray(inputs)
        if not self._encoder or values.dtype.kind != "f":
            return True
        if min(values.shape) < SMALLEST_SIDE or values.min() < 0:
            return False
        # Pixels are never negative, and the embeddings of most networks are in places.
        mean = self.weights["head"]["mean"]
        return values.shape[1] != len(mean) or bool(mean.min() < 0)

    def _prepared(self, items: list[Any], rows: range) -> np.ndarray:
        if self._encoder and all(np.ndim(items[row]) == 1 for row in rows):
            return np.array([items[row] for row in rows], np.float32)
        self._require_images()

        def decode(row: int) -> np.ndarray:
            item = items[row]
            try:
                if not isinstance(item, Path):
                    _check_array(item)
                return pixels.decode(item, self.pixel_format)
            except image_files.UNREADABLE as error:
                name = item if isinstance(item, Path) else f"image {row}"
                raise UserError(f"Cannot read {name}: {error}.") from error

        if self._encoder:
            return np.stack([vector for _, vector in self._encoder.map(decode, rows)])
        with ThreadPoolExecutor(parallel.cores()) as pool:
            return np.stack(list(pool.map(decode, rows)))

    def _require_images(self) -> None:
        if not self.takes_images:
            raise UserError(
                "This classifier learnt from embeddings, so it takes only those, as [N, D]."
            )


def export_folder(out: str | os.PathLike) -> Path:
    """Refuses a folder in which an export would overwrite someone else's weights."""
    folder = output_folder(out)
    if (folder / WEIGHTS).exists() and not (folder / ABOUT).exists():
        raise UserError(f"{folder} holds weights that are not ours. Choose another --out.")
    return folder


def load(exported: str | os.PathLike) -> Classifier:
    """The classifier in a folder that `al_jax export` wrote. It needs no network."""
    folder = Path(exported).expanduser()
    try:
        about = json.loads((folder / ABOUT).read_bytes())
        if about["format"] != FORMAT:
            raise ValueError(f"it has format {about['format']}, so upgrade al_jax")
        return Classifier(
            update(Config(), about["config"]),
            about["classes"],
            PixelFormat(**about["pixel_format"]),
            traverse_util.unflatten_dict(safetensors.numpy.load_file(folder / WEIGHTS), sep="/"),
            about["takes_images"],
        )
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(f"{folder} holds no classifier from `al_jax export`: {error}.") from error


def _as_items(inputs: Any) -> list[Any]:
    shape: tuple[int, ...] = getattr(inputs, "shape", ())
    is_one_array = len(shape) == 3 and shape[2] in (1, 3, 4)
    if isinstance(inputs, str | os.PathLike | Image.Image) or is_one_array:
        inputs = [inputs]
    if not isinstance(inputs, Iterable):
        raise UserError(f"Give paths, images or arrays, not {type(inputs).__name__}.")

    def item(one: Any) -> Path | np.ndarray:
        if isinstance(one, str | os.PathLike):
            return Path(one).expanduser()
        if isinstance(one, Image.Image):
            one = ImageOps.exif_transpose(one)
            if not one.mode.startswith(("I", "F", "L")):
                one = one.convert("RGBA" if one.has_transparency_data else "RGB")
        return np.asarray(one)

    return [item(one) for one in inputs]


def _check_array(image: np.ndarray) -> None:
    is_image = image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)
    if not is_image or not image.size or image.dtype.kind not in "biuf":
        raise ValueError(
            f"it must be numbers shaped [H, W] or [H, W, C], not {image.dtype} {image.shape}"
        )
    if not np.isfinite(image).all():
        raise ValueError("it has NaN or infinite pixels")
