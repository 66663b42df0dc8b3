import colorsys
import re

import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from al_jax.augment import contrastive_view, indexing, strong_view, weak_view
from al_jax.augment.colour import shift_hue
from al_jax.augment.randaugment import OPERATIONS, apply_operation
from al_jax.config import Augment, Views


def affine(image, *coefficients):
    return image.transform(image.size, Image.Transform.AFFINE, coefficients)


def enhance(kind):
    return lambda image, m, sign: kind(image).enhance(0.05 + 0.09 * m)


PILLOW = {
    "identity": lambda image, m, sign: image,
    "rotate": lambda image, m, sign: image.rotate(sign * 3 * m),
    "shear_x": lambda image, m, sign: affine(image, 1, sign * 0.03 * m, 0, 0, 1, 0),
    "shear_y": lambda image, m, sign: affine(image, 1, 0, 0, sign * 0.03 * m, 1, 0),
    "translate_x": lambda image, m, sign: affine(image, 1, 0, int(sign * 0.96 * m), 0, 1, 0),
    "translate_y": lambda image, m, sign: affine(image, 1, 0, 0, 0, 1, int(sign * 0.96 * m)),
    "autocontrast": lambda image, m, sign: ImageOps.autocontrast(image),
    "equalize": lambda image, m, sign: ImageOps.equalize(image),
    "posterize": lambda image, m, sign: ImageOps.posterize(image, 4 + int(0.4 * m)),
    "solarize": lambda image, m, sign: ImageOps.solarize(image, 256 - int(25.6 * m)),
    "brightness": enhance(ImageEnhance.Brightness),
    "color": enhance(ImageEnhance.Color),
    "contrast": enhance(ImageEnhance.Contrast),
    "sharpness": enhance(ImageEnhance.Sharpness),
}
apply_to_batch = jax.jit(jax.vmap(apply_operation, in_axes=(0, None, None, None)))


def views(view, image, count, *settings):
    keys = jax.random.split(jax.random.key(0), count)
    return np.asarray(jax.jit(jax.vmap(lambda key: view(key, image, *settings)))(keys))


@pytest.mark.parametrize("channels", [3, 1])
@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_matches_pillow(photos, name, channels):
    """Within one level in 255. A warp may take the next pixel where it lands on a boundary."""
    images = np.concatenate([photos, np.full_like(photos[:1], 77)])[..., :channels]
    for magnitude in range(1, 10):
        for sign in (-1, 1):
            ours = apply_to_batch(images, OPERATIONS.index(name), np.float32(magnitude), sign)
            theirs = [PILLOW[name](Image.fromarray(x.squeeze()), magnitude, sign) for x in images]
            error = np.abs(np.int32(ours) - np.reshape(theirs, images.shape))
            allowed = 0.035 if name in ("rotate", "shear_x", "shear_y") else 0
            assert np.mean(error > 1) <= allowed, (magnitude, sign)


def test_weak_views_are_all_the_flipped_reflect_padded_crops(photos):
    padded = np.pad(photos[0], ((4, 4), (4, 4), (0, 0)), mode="reflect")
    crops = [padded[y : y + 32, x : x + 32] for y in range(9) for x in range(9)]
    expected = {crop[:, ::step].tobytes() for crop in crops for step in (1, -1)}
    assert {np.uint8(v).tobytes() for v in views(weak_view, photos[0], 2000, Augment())} == expected


def test_views_with_everything_off_keep_the_image(photos):
    image = photos[0]
    still = Augment(flip=False, shift=0, rotate=1e-6, operations=0, cutout=0)
    assert np.abs(views(strong_view, image, 8, still) - image).max() == 0
    grey = image[..., :1]
    whole = views(contrastive_view, grey, 8, Views(min_area=1, jitter=0, blur=0), False)
    np.testing.assert_allclose(whole, np.broadcast_to(grey, whole.shape), atol=0.3)


def test_cutout_greys_a_clipped_square():
    black = np.zeros((32, 32, 3), np.uint8)
    covered = views(strong_view, black, 200, Augment(operations=0))[..., 0] == 127
    heights, widths = covered.any(axis=2).sum(axis=1), covered.any(axis=1).sum(axis=1)
    np.testing.assert_array_equal(covered.sum(axis=(1, 2)), heights * widths)
    assert (heights.min(), heights.max()) == (8, 16)


def test_each_image_draws_its_own_operations(photos):
    batch = views(strong_view, photos[0], 2000, Augment(flip=False, shift=0, cutout=0))
    # Each of two operations is skipped half the time, and is the identity once in 14.
    assert np.mean((batch == photos[0]).all(axis=(1, 2, 3))) == pytest.approx(0.29, abs=0.04)
    assert len({view.tobytes() for view in batch}) > 400


def test_contrastive_views_stay_in_range_and_a_fifth_are_grey(photos):
    batch = views(contrastive_view, photos[12], 500, Views(jitter=0.5), True)
    assert -1e-3 <= batch.min() <= batch.max() <= 255.3
    assert np.mean(np.ptp(batch, axis=3).max(axis=(1, 2)) < 1e-3) == pytest.approx(0.2, abs=0.06)


def test_hue_shift_matches_colorsys():
    colours = np.random.default_rng(0).integers(0, 256, (50, 3)).astype(np.float32)
    hsv = [colorsys.rgb_to_hsv(*map(float, colour)) for colour in colours]
    expected = [colorsys.hsv_to_rgb((h - 0.15) % 1, s, v) for h, s, v in hsv]
    np.testing.assert_allclose(shift_hue(colours, -0.15), expected, atol=1e-2)


@pytest.mark.parametrize(("settings", "tolerance"), [(Augment(), 0), (Augment(rotate=20), 0.01)])
def test_a_tpus_products_give_the_same_views_as_indexing(photos, monkeypatch, settings, tolerance):
    view, image = weak_view if tolerance else strong_view, photos[3, :, :24]
    expected = views(view, image, 200, settings)
    monkeypatch.setattr(indexing, "_either", lambda by_index, by_products: by_products())
    np.testing.assert_allclose(views(view, image, 200, settings), expected, atol=tolerance)


@pytest.mark.parametrize("settings", [Augment(), Augment(rotate=20)])
def test_a_tpu_gathers_and_scatters_no_pixels(photos, settings):
    batch = jax.jit(jax.vmap(lambda key, image: strong_view(key, image, settings)))
    keys = jax.random.split(jax.random.key(0), len(photos))

    def indexing_operations(platform):
        code = jax.export.export(batch, platforms=[platform])(keys, photos).mlir_module()
        return re.findall(r"stablehlo\.(?:gather|scatter)", code)

    assert indexing_operations("cuda")
    assert not indexing_operations("tpu")
