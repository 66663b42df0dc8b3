"""Deep and oversized image files."""

import io
import json
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from al_jax import data
from al_jax.data import pixels
from al_jax.data.formats import limits


def decoded(folder):
    items = data.open_catalogue(str(folder))
    target = pixels.common_format(items.descriptions, 32)
    return {id: pixels.decode(items.read(row), target) for row, id in enumerate(items.ids)}


@pytest.mark.parametrize(
    ("kind", "white"), [("u2", 4095), (">u2", 65535), ("f4", 1), ("f8", 1), ("u4", 255)]
)
def test_deep_files_give_the_pixels_of_their_eight_bit_version(tmp_path, photos, kind, white):
    photo = photos[0].copy()
    photo[0, :2] = [[0] * 3, [255] * 3]
    deep = photo / 255 * white
    deep = (deep if white == 1 else np.rint(deep)).astype(kind)
    tifffile.imwrite(tmp_path / "plain.tif", deep, photometric="rgb", compression="lzw")
    tifffile.imwrite(
        tmp_path / "planar.tif", deep.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    )
    if "u2" in kind:
        opaque = np.dstack([deep, np.full((32, 32), 65535)]).astype("u2")
        (tmp_path / "alpha.png").write_bytes(imagecodecs.png_encode(opaque))
    found = decoded(tmp_path)
    assert len(found) == 2 + ("u2" in kind)
    for image in found.values():
        np.testing.assert_array_equal(image, photo)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_tiffs_are_turned_as_pillow_turns_shallow_ones(tmp_path, photos, orientation):
    photo = photos[0].copy()
    photo[0, :2] = [[0] * 3, [255] * 3]
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(photo).save(tmp_path / "shallow.png", exif=exif)
    tifffile.imwrite(
        tmp_path / "deep.tif", np.uint16(photo) * 257, extratags=[(274, "H", 1, orientation)]
    )
    np.testing.assert_array_equal(*decoded(tmp_path).values())


def test_a_hot_pixel_does_not_darken_the_set(tmp_path):
    for level in (300, 500, 700):
        image = level + np.arange(128 * 128, dtype="u2").reshape(128, 128) % 2
        image[5, 5] = 65535
        Image.fromarray(image).save(tmp_path / f"{level}.png")
    assert [int(image[20, 20, 0]) for image in decoded(tmp_path).values()] == pytest.approx(
        [0, 128, 255], abs=1
    )


def test_a_project_keeps_its_scale_until_new_images_pass_it(bench):
    def scale_with(name, white):
        Image.fromarray(np.linspace(100, white, 64).astype("u2").reshape(8, 8)).save(
            bench.photos / name
        )
        bench.select()
        return json.loads((bench.workdir / "labelling.json").read_text())["pixel_format"]["white"]

    assert [scale_with(f"{white}.png", white) for white in (600, 610, 1100)] == [600, 600, 1100]


def test_animations_and_files_past_the_limits_are_listed_and_skipped(tmp_path, photos):
    Image.fromarray(photos[0]).save(tmp_path / "fine.png")
    Image.fromarray(photos[0]).save(
        tmp_path / "film.gif", append_images=[Image.fromarray(photos[1])]
    )
    header, whole = (
        b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0),
        (tmp_path / "fine.png").read_bytes(),
    )
    (tmp_path / "vast.png").write_bytes(
        whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]
    )
    with (tmp_path / "heavy.png").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    assert data.open_catalogue(str(tmp_path)).skipped == [
        "film.gif: it has several pages or frames",
        "heavy.png: it is larger than 4 GB",
        "vast.png: it has more than 500 megapixels",
    ]


@pytest.mark.parametrize("seed", range(6))
def test_damaged_files_are_skipped_and_never_crash(tmp_path, photos, seed):
    rng, deep = np.random.default_rng(seed), np.uint16(photos[0]) * 257
    Image.fromarray(photos[0]).save(tmp_path / "fine.png")
    tifffile.imwrite(tmp_path / "fine.tif", deep, compression="lzw")
    originals = {"tif": (tmp_path / "fine.tif").read_bytes(), "png": imagecodecs.png_encode(deep)}
    for number in range(60):
        suffix = ("tif", "png")[number % 2]
        damaged = np.frombuffer(originals[suffix], np.uint8).copy()
        damaged[rng.integers(4, 200, 3)] = rng.integers(0, 256, 3)
        (tmp_path / f"{number}.{suffix}").write_bytes(
            damaged[: rng.choice([9, 500, None])].tobytes()
        )
    items = data.open_catalogue(str(tmp_path))
    assert len(items) + len(items.skipped) == 62
    assert {"fine.png", "fine.tif"} <= set(items.ids)


def test_format_1_still_keeps_the_upper_bits_of_deep_colour(photos):
    file = imagecodecs.png_encode(np.uint16(photos[0]) * 256 + 255)
    older = pixels.PixelFormat(32, 3, 0, 65535, deep_colour=False)
    np.testing.assert_array_equal(pixels.decode(file, older), photos[0])


def test_a_large_image_is_flattened_in_strips_and_pillows_limit_is_left_alone(photos, monkeypatch):
    opacity = np.linspace(0, 255, 32 * 32).astype(np.uint8).reshape(32, 32)
    Image.fromarray(np.dstack([photos[0], opacity])).save(file := io.BytesIO(), "png")
    target = pixels.PixelFormat(16, 3, 0, 0)
    expected = pixels.picture(file.getvalue(), target, 32).reduce(2)
    monkeypatch.setattr(pixels, "LARGE_PIXELS", 500)
    monkeypatch.setattr(pixels, "STRIP_PIXELS", 200)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 300)
    np.testing.assert_array_equal(pixels.picture(file.getvalue(), target, 32), expected)
    assert Image.MAX_IMAGE_PIXELS == 300
