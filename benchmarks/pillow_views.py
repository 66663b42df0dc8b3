"""The published augmentations in Pillow, as PyTorch's loader workers run them."""

import math
import random

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

ENHANCERS = [ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color]


def weak(pixels: np.ndarray) -> np.ndarray:
    padded = np.pad(pixels, ((4, 4), (4, 4), (0, 0)), mode="reflect")
    top, left = random.randrange(9), random.randrange(9)
    return np.ascontiguousarray(
        padded[top : top + 32, left : left + 32][:, :: random.choice((1, -1))]
    )


def strong(pixels: np.ndarray) -> np.ndarray:
    image = Image.fromarray(weak(pixels))
    for _ in range(2):
        if random.random() < 0.5:
            image = _operation(image, random.randrange(14), random.randint(1, 9))
    x, y = random.randrange(32), random.randrange(32)
    image.paste((127, 127, 127), (x - 8, y - 8, x + 8, y + 8))
    return np.array(image)


def _operation(image: Image.Image, which: int, magnitude: int) -> Image.Image:
    step = random.choice((-0.03, 0.03)) * magnitude
    if which < 4:
        return [*ENHANCERS, ImageEnhance.Sharpness][which](image).enhance(0.05 + 0.09 * magnitude)
    if which < 8:
        matrix = [1.0, 0, 0, 0, 1, 0]
        matrix[(1, 3, 2, 5)[which - 4]] = step if which < 6 else int(32 * step)
        return image.transform(image.size, Image.Transform.AFFINE, matrix)
    return [
        lambda: image,
        lambda: image.rotate(100 * step),
        lambda: ImageOps.autocontrast(image),
        lambda: ImageOps.equalize(image),
        lambda: ImageOps.posterize(image, 4 + int(0.4 * magnitude)),
        lambda: ImageOps.solarize(image, 256 - int(25.6 * magnitude)),
    ][which - 8]()


def contrastive(pixels: np.ndarray) -> np.ndarray:
    area, aspect = random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
    wide, tall = (min(32, 32 * math.sqrt(area * ratio)) for ratio in (aspect, 1 / aspect))
    left, top = random.uniform(0, 32 - wide), random.uniform(0, 32 - tall)
    box = (left, top, left + wide, top + tall)
    image = Image.fromarray(pixels).resize((32, 32), Image.Resampling.BILINEAR, box)
    if random.random() < 0.5:
        image = ImageOps.mirror(image)
    if random.random() < 0.8:
        for enhancer in ENHANCERS:
            image = enhancer(image).enhance(random.uniform(0.2, 1.8))
        hsv = np.array(image.convert("HSV"))
        hsv[..., 0] += np.uint8(random.randint(-51, 51) % 256)
        image = Image.frombytes("HSV", image.size, hsv.tobytes()).convert("RGB")
    if random.random() < 0.2:
        image = image.convert("L").convert("RGB")
    return np.array(image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2))))
