"""A frozen classifier, which `al_jax export` writes and `al_jax.load` reads."""

import dataclasses
import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from flax import traverse_util
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from al_jax import data, parallel
from al_jax.config import Config, flatten, update
from al_jax.data import embedded, image_files, pixels
from al_jax.data.catalogue import Catalogue
from al_jax.data.decoded import Decoded
from al_jax.data.images import OWN, TEXT, Images
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.learners import learner_type, typicality
from al_jax.learners.base import Predictor
from al_jax.learners.graph.predictor import missing_view
from al_jax.models.encoder import Encoder, image_tower
from al_jax.utils.files import output_folder, write_atomically, write_json

FORMAT = 2
ABOUT, WEIGHTS = "classifier.json", "weights.safetensors"
CHUNK = 1024
SMALLEST_SIDE = 4


class _Guess(NamedTuple):
    label: str
    confidence: float


class Prediction(_Guess):
    """Unpacks as `label, confidence`.

    Attributes:
      typicality: The share of the pool's images that are at least as unusual as this one. Near 0,
        it is unlike any, and its label means little. None if the classifier has no sample of them.
    """

    typicality: float | None = None


class Scores(NamedTuple):
    probabilities: np.ndarray  # [N, C]
    typicality: np.ndarray  # [N], or NaN if it is not known.


@dataclasses.dataclass
class Classifier:
    """Weights, preprocessing and class names. An image's result does not depend on its batch."""

    config: Config  # Resolved.
    classes: list[str]
    pixel_format: PixelFormat
    weights: dict[str, Any]  # The learner's. An export adds any "encoder" and "tower".
    takes_images: bool = True  # False if it learnt from embeddings whose network is unknown.
    devices: parallel.Devices = dataclasses.field(default_factory=lambda: parallel.Devices(1))
    reference: typicality.Reference | None = None

    def predict(self, inputs: Any, embeddings: ArrayLike | None = None) -> list[Prediction]:
        """A label, a confidence and a typicality for each image.

        Args:
          inputs: A path, a Pillow image, an array [H, W] or [H, W, C], or a sequence of paths,
            Pillow images or arrays, such as [N, H, W] or [N, H, W, C]. A classifier over frozen
            embeddings also takes those, as floats [N, D].
          embeddings: [N, E] from your own encoder, if the project had such embeddings.

        Raises:
          ValueError: An image cannot be read. The message names it.
        """
        predictions = []
        for batch in self._batches(inputs, embeddings):
            for row, share in zip(*self._scores(batch), strict=True):
                predictions.append(Prediction(self.classes[row.argmax()], float(row.max())))
                predictions[-1].typicality = None if np.isnan(share) else float(share)
        return predictions

    def probabilities(self, inputs: Any, embeddings: ArrayLike | None = None) -> np.ndarray:
        """[N, C], with a column for each of `classes`. The arguments are those of `predict`."""
        blocks = map(self.score, self._batches(inputs, embeddings))
        return np.concatenate([np.empty((0, len(self.classes)), np.float32), *blocks])

    def classify(
        self, items: Catalogue, own: Mapping[str, np.ndarray] | None = None
    ) -> tuple[Decoded, Scores]:
        """The readable ones of the `items`, through the caches. `own` embeddings are by id."""
        if not items.source.is_embedded:
            self._require_images()
        if items.has_images and own is None and OWN in self.weights.get("views", ()):
            raise missing_view(OWN)
        files = data.prepare(items, self.pixel_format, self._encoder)
        files = embedded.with_views(items, files, self._tower if items.has_images else None, own)
        return files, self._scores(files.images)

    def with_reference(self, pool: Images) -> "Classifier":
        """A copy that knows how typical of this pool an image is."""
        return dataclasses.replace(self, reference=typicality.reference(pool, self.features))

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
        if self._tower:
            weights["tower"] = self._tower.variables
        if self.reference:
            weights["reference"] = self.reference._asdict()
        flat = traverse_util.flatten_dict(weights, sep="/")
        folder.mkdir(parents=True, exist_ok=True)
        # The weights go first and come last. A stop half way then leaves no mismatched pair, and
        # no weights that the next export would take for a stranger's.
        (folder / WEIGHTS).unlink(missing_ok=True)
        # An export is passed on, and should not tell where its data was kept.
        settings = flatten(self.config)
        settings.update({"data.source": "", "data.exclude": ()})
        settings |= {
            name: Path(settings[name]).name for name in settings if name.endswith("weights")
        }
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
    def _tower(self) -> Encoder | None:
        is_used = TEXT in self.weights.get("views", ())
        return image_tower(self.config, self.weights.get("tower")) if is_used else None

    @functools.cached_property
    def _predictor(self) -> Predictor:
        config, classes = self.config, len(self.classes)
        return learner_type(config).predictor(config, classes, self.weights, self.devices)

    def _scores(self, images: Images) -> Scores:
        probabilities, features = self._predictor.probabilities_and_features(images)
        if self.reference is None:
            return Scores(probabilities, np.full(len(images), np.nan))
        return Scores(probabilities, self.reference.typicality(features))

    def _batches(self, inputs: Any, embeddings: ArrayLike | None) -> Iterator[Images]:
        items = _as_items([inputs] if self._is_one_grey_image(inputs) else inputs)
        own = None if embeddings is None else np.atleast_2d(np.asarray(embeddings, np.float32))
        if own is not None and not self._encoder:
            raise UserError("This classifier is a trained network, and takes no embeddings.")
        if own is not None and len(own) != len(items):
            raise UserError(f"There are {len(own)} embeddings for {len(items)} images.")
        for first in range(0, len(items), CHUNK):
            batch = self._prepared(items, range(first, min(first + CHUNK, len(items))))
            yield batch if own is None else batch.with_fields(**{OWN: own[first : first + CHUNK]})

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

    def _prepared(self, items: list[Any], rows: range) -> Images:
        if self._encoder and all(np.ndim(items[row]) == 1 for row in rows):
            return Images.of(np.array([items[row] for row in rows], np.float32))
        self._require_images()

        def decode(row: int, side: int = self.pixel_format.side) -> np.ndarray:
            item = items[row]
            try:
                if not isinstance(item, Path):
                    _check_array(item)
                return pixels.decode(item, self.pixel_format._replace(side=side))
            except image_files.UNREADABLE as error:
                name = item if isinstance(item, Path) else f"image {row}"
                raise UserError(f"Cannot read {name}: {error}.") from error

        def encoded(encoder: Encoder) -> np.ndarray:
            pairs = encoder.map(functools.partial(decode, side=encoder.side), rows)
            return np.array([output for _, output in pairs])

        if not self._encoder:
            with ThreadPoolExecutor(parallel.cores()) as pool:
                return Images.of(np.stack(list(pool.map(decode, rows))))
        images = Images.of(encoded(self._encoder))
        return images.with_fields(**{TEXT: encoded(self._tower)}) if self._tower else images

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
        if about["format"] > FORMAT:
            raise ValueError(f"it has format {about['format']}, so upgrade al_jax")
        weights = traverse_util.unflatten_dict(safetensors.numpy.load_file(folder / WEIGHTS), "/")
        reference = weights.pop("reference", None)
        return Classifier(
            update(Config(), about["config"]),
            about["classes"],
            PixelFormat.from_json(about["pixel_format"]),
            weights,
            about["takes_images"],
            reference=typicality.Reference(**reference) if reference else None,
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
