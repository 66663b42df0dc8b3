"""Images in a form that a browser can show."""

import io
from pathlib import Path

from al_jax.data import pixels
from al_jax.data.catalogue import Catalogue
from al_jax.data.pixels import PixelFormat
from al_jax.data.source import Raw

BROWSER_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif")
# In an image of up to this many pixels each one is seen, so none may change.
LOSSLESS_PIXELS = 320 * 320


def suits_browsers(items: Catalogue, row: int) -> bool:
    raw, is_deep = items.read(row), pixels.has_depth(items.descriptions[row : row + 1])[0]
    return isinstance(raw, Path) and raw.suffix.lower() in BROWSER_SUFFIXES and not is_deep


def encoded(raw: Raw, target: PixelFormat, side: int) -> tuple[bytes, str]:
    """The image on the model's intensity scale, at most `side` pixels long, and its media type."""
    image = pixels.picture(raw, target._replace(channels=3), side // 2)
    image.thumbnail((side, side))
    kind = "png" if image.width * image.height <= LOSSLESS_PIXELS else "jpeg"
    image.save(file := io.BytesIO(), kind, quality=92, compress_level=1)
    return file.getvalue(), f"image/{kind}"
