"""Whether the names of the classes say anything about these images that SigLIP can read."""

import logging
from collections.abc import Sequence

import numpy as np

from al_jax.config import Config
from al_jax.data import embedded
from al_jax.data.catalogue import Catalogue
from al_jax.data.decoded import Decoded
from al_jax.errors import UserError
from al_jax.models import weights
from al_jax.models.encoder import image_tower
from al_jax.models.text import TextEncoder

log = logging.getLogger(__name__)
SAMPLE = 48
# In logits. Everyday names are well above this, and codes and the jargon of a trade well below.
LEAST_SPREAD = 1.5


def are_telling(names: Sequence[str], config: Config, items: Catalogue, files: Decoded) -> bool:
    """Judged on a few images, so that the others are not embedded for nothing."""
    if len(names) < 2 or not config.text.weights or not items.has_images:
        return False
    try:
        weights.locate(config.text.weights)
    except UserError as error:
        log.warning("The class names give no predictions. %s", error)
        return False
    sample = np.unique(files.file_hashes)[:SAMPLE]
    images = embedded.text_view(items, sample, files.format, image_tower(config))
    if spread(TextEncoder(config.text.weights).logits(images, names)) >= LEAST_SPREAD:
        return True
    log.info("The class names do not tell these images apart, so only labels will teach.")
    return False


def spread(logits: np.ndarray) -> float:
    """How much the fit of a name, against the other names, differs from image to image."""
    relative = logits - logits.mean(axis=1, keepdims=True)
    return float(np.sqrt(relative.var(axis=0).sum() / (logits.shape[1] - 1)))
