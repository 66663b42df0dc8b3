"""HEIC, DICOM, short JPEGs and scientific TIFFs, and the layouts of folders."""

import base64
import io

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom import uid

import al_jax
from al_jax import data
from al_jax.config import Data
from al_jax.data import image_files, pixels, previews
from al_jax.errors import UserError
from al_jax.project.sheets import reading
from al_jax.project.sheets.sheet import Hints

# Red beside blue, 64 × 32, to be turned a quarter clockwise. Encoders of HEIC are under the GPL.
HEIC = """
AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAchtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAA
AAAAADRpbG9jAAAAAERAAAIAAQAAAAAB7AABAAAAAAAAAEEAAgAAAAACLQABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVp
bmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABB2lwcnAAAADmaXBjbwAAAHZo
dmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAA
AwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29scm5jbHgAAQANAAaAAAAAFGlzcGUAAAAA
AAAAQAAAAEAAAAAoY2xhcAAAAEAAAAABAAAAIAAAAAEAAAAAAAAAAv///+AAAAACAAAAEHBpeGkAAAAAAwgICAAAAAlpcm90
AwAAABlpcG1hAAAAAAAAAAEAAQaBAgMFhIYAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAG1tZGF0AAAAPSgBr1jm9Oq/
/+Vrv/6j/IfJ//9f/0q9V+4xE/6eBVpa/3P0fRXdlA5uGcMnVNrcJetN1Xo0zzWlNDNHn0QAAAAGRXhpZgAATU0AKgAAAAgA
AQESAAMAAAABAAYAAAAAAAA=
"""
RNG = np.random.default_rng(0)
PLANES = RNG.integers(100, 4000, (6, 32, 32)).astype("u2")


def values(path, *channels):
    with image_files.opened(path, image_files.Decoding(channels=channels)) as (image, _):
        return np.squeeze(np.asarray(image))


def test_heic_is_read_upright(tmp_path):
    (tmp_path / "IMG_1.HEIC").write_bytes(base64.b64decode(HEIC))
    (tmp_path / "IMG_2.HEIC").write_bytes(base64.b64decode(HEIC)[:60])
    items = data.open_catalogue(str(tmp_path))
    assert (items.ids.tolist(), len(items.skipped)) == (["IMG_1.HEIC"], 1)
    picture = np.asarray(pixels.picture(items.read(0), items.common_format(32), 64))
    assert picture.shape == (64, 32, 3)
    np.testing.assert_allclose(picture[[5, -5], 16], [(200, 30, 30), (30, 30, 200)], atol=12)


def write_dicom(path, stored, syntax=uid.ExplicitVRLittleEndian, encode=None, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "2.25.1"
    dataset.set_pixel_data(stored, tags.pop("kind", "MONOCHROME2"), 12)
    dataset.update(tags)
    if encode:
        dataset.PixelData = pydicom.encaps.encapsulate([bytes(encode(stored.view("u2") & 4095))])
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def test_dicom_is_rescaled_and_inverted(tmp_path):
    stored = PLANES[0]
    scan = write_dicom(tmp_path / "ct.dcm", stored, RescaleSlope=2, RescaleIntercept=-1000)
    np.testing.assert_array_equal(values(scan), 2.0 * stored - 1000)
    film = write_dicom(tmp_path / "IM0001", 4095 - stored, kind="MONOCHROME1")
    np.testing.assert_array_equal(values(film), stored)
    padded = np.where(np.eye(32), -2000, stored // 2).astype("i2")
    assert values(write_dicom(tmp_path / "1.2.3", padded, PixelPaddingValue=-2000)).min() > 0
    write_dicom(tmp_path / "film.dcm", PLANES)
    (tmp_path / "README").write_text("Not an image.")
    items = data.open_catalogue(str(tmp_path))
    assert items.ids.tolist() == ["1.2.3", "IM0001", "ct.dcm"]
    assert "film.dcm: it has several frames" in items.skipped[0]


@pytest.mark.parametrize("offset", [0, 2048])
def test_dicom_with_lossless_compression(tmp_path, offset):
    stored = (PLANES[0].astype("i2") - offset) if offset else PLANES[0]
    for syntax, encode in [
        (
            uid.JPEGLosslessSV1,
            lambda a: imagecodecs.jpeg8_encode(a, lossless=True, bitspersample=12),
        ),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    ]:
        np.testing.assert_array_equal(
            values(write_dicom(tmp_path / "a", stored, syntax, encode)), stored
        )


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_else(photos, progressive):
    Image.fromarray(np.hstack(photos[:3])).save(
        file := io.BytesIO(), "jpeg", progressive=progressive
    )
    whole, target = file.getvalue(), pixels.PixelFormat(32, 3, 0, 0)
    np.testing.assert_array_equal(pixels.decode(whole[:-2], target), pixels.decode(whole, target))
    with pytest.raises(ValueError, match="cut short"):
        pixels.decode(whole[:-60], target)


@pytest.mark.parametrize("seed", range(24))
def test_a_tiff_is_the_picture_that_its_axes_describe(tmp_path, seed):
    rng = np.random.default_rng(seed)
    sizes = {"T": rng.integers(1, 4), "Z": rng.integers(1, 4), "C": rng.integers(1, 7)}
    stack = rng.integers(0, 250, (*sizes.values(), 9, 11)).astype(rng.choice(["u1", "u2", "f4"]))
    is_imagej = seed % 2 == 0
    order = [0, 1, 2] if is_imagej else rng.permutation(3).tolist()
    axes = "".join("TZC"[place] for place in order) + "YX"
    path = tmp_path / ("a.tif" if is_imagej else "a.ome.tif")
    stored = stack.transpose(*order, 3, 4)
    tifffile.imwrite(
        path, stored, imagej=is_imagej, photometric="minisblack", metadata={"axes": axes}
    )
    planes = stack[sizes["T"] // 2].max(axis=0)
    np.testing.assert_array_equal(values(path, len(planes)), planes[-1])
    shown = {1: planes, 2: planes[[0, -1, 0]], 3: planes}.get(len(planes))
    if shown is None:
        shown = [part.mean(axis=0) for part in np.array_split(planes, 3)]
    np.testing.assert_allclose(values(path), np.squeeze(np.dstack(list(shown))), atol=0.99)


@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_an_infrared_band_is_no_opacity_and_a_cut_out_is(tmp_path, kind):
    bands = np.dstack(list(PLANES[:4] // 16)).astype(kind)
    for extra in ("unassalpha", "unspecified"):
        tifffile.imwrite(tmp_path / "a.tif", bands, photometric="rgb", extrasamples=[extra])
        np.testing.assert_array_equal(values(tmp_path / "a.tif"), bands[..., :3])
    np.testing.assert_array_equal(values(tmp_path / "a.tif", 4, 1, 2), bands[..., [3, 0, 1]])
    bands[..., 3] = np.tri(32) * np.iinfo(kind).max
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="rgb", extrasamples=["unassalpha"])
    image = pixels.decode(tmp_path / "a.tif", pixels.PixelFormat(32, 3, 0, 255))
    assert (image[0, -1].tolist(), image[-1, 0].tolist()) == ([255] * 3, bands[-1, 0, :3].tolist())


@pytest.mark.parametrize("no_data", ["-9999", "nan", "-3.4028234663852886e+38"])
def test_no_data_leaves_the_scale_alone(tmp_path, no_data):
    for number, plane in enumerate(np.float32(PLANES) / 4000):
        plane[:8] = float(no_data) if number == 0 else plane[:8]
        tifffile.imwrite(tmp_path / f"{number}.tif", plane, extratags=[(42113, "s", 0, no_data)])
    items = data.open_catalogue(str(tmp_path))
    assert (len(items), *items.common_format(32)[2:4]) == (6, 0, 1)


@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_thumbnails_and_overviews_are_not_the_picture(tmp_path, photos, kind):
    photo = photos[0].astype(kind)
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for step in (4, 1, 2):
            file.write(photo[::step, ::step], subfiletype=int(step > 1), metadata=None)
    np.testing.assert_array_equal(values(tmp_path / "a.tif"), photo)


def test_named_channels_reach_the_model_the_page_and_the_export(bench, told):
    for path in list(bench.photos.rglob("*.png")):
        colours = np.asarray(Image.open(path)).transpose(2, 0, 1)
        stored = np.concatenate([np.zeros_like(colours[:2]), colours])
        tifffile.imwrite(path.with_suffix(".tif"), stored, imagej=True, metadata={"axes": "CYX"})
    work = al_jax.Project(bench.workdir, bench.photos, settings=bench.settings, exclude="*.png")
    assert "36 TIFF(s) hold a stack or more than three channels" in told.text
    work.add_labels({id[:-3] + "tif": colour for id, colour in list(bench.truth.items())[:6]})
    work = al_jax.Project(bench.workdir, settings={"data.channels": (3, 4, 5)})
    assert len(work.labels) == 6
    shown, _ = previews.encoded(bench.photos / "a/00.tif", work.workspace.pixel_format, 99)
    np.testing.assert_array_equal(
        Image.open(io.BytesIO(shown)), Image.open(bench.photos / "a/00.png")
    )
    work.export(bench.root / "model")
    tiff, png = al_jax.load(bench.root / "model").predict(
        [bench.photos / f"a/08.{s}" for s in ("tif", "png")]
    )
    assert tiff == png


def test_exclusions_add_up_and_are_remembered(bench, caplog):
    for id in ("a/00_mask.PNG", "masks/00.png", "b/deep/masks/01.png"):
        bench.add(id, "red", len(id))
    assert (
        len(
            bench.predict(
                exclude=["*_mask.png"], labels=bench.sheet("a.csv", list(bench.truth)[:6])
            )
        )
        == 38
    )
    assert len(bench.predict(exclude=["masks/", "*.bmp"])) == 36
    assert "matches --exclude=*.bmp" in caplog.text
    assert len(bench.predict()) == len(bench.predict(inputs=bench.photos)) == 36
    assert len(bench.predict(exclude=[""])) == 39


def lay_out(root, photos, *folders):
    for number, folder in enumerate(folders):
        (root / folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(photos[number]).save(root / folder / f"{number}.png")


@pytest.mark.parametrize(
    ("train", "test", "unused"),
    [
        ("seg_train/seg_train", "seg_test/seg_test", "seg_pred/seg_pred"),
        ("chest_xray/train", "chest_xray/test", "chest_xray/val/cat"),
        ("train", "valid", "test"),
        ("train/train", "val/val", "test/test"),
        ("data/my-train-01", "data/dev", "data/extra/cat"),
        ("train/images", "test/images", "samples"),
    ],
)
def test_the_parts_and_classes_that_tools_write(tmp_path, photos, train, test, unused):
    lay_out(tmp_path, photos, *(f"{p}/{c}" for p in (train, test) for c in ("cat", "dog")), unused)
    items = data.open_catalogue(str(tmp_path), labelled=True)
    assert sorted(zip(items.is_test.tolist(), items.labels.tolist(), strict=True)) == [
        (is_test, label) for is_test in (False, True) for label in ("cat", "dog")
    ]
    assert [unused.startswith(each) for each in items.source.unused] == [True]
    assert {row.label for row in reading.read(tmp_path, Hints()).rows} == {"cat", "dog"}


@pytest.mark.parametrize("classes", [("train", "bus"), ("train_station/day", "beach/day")])
def test_a_class_may_sound_like_a_part(tmp_path, photos, classes):
    lay_out(tmp_path, photos, *(f"default/{name}" for name in classes))
    assert set(data.open_catalogue(str(tmp_path), True).labels) == {
        c.split("/")[0] for c in classes
    }


def test_sheets_among_the_images_give_a_folders_labels(tmp_path, photos):
    lay_out(tmp_path, photos, "train", "train", "valid", "test")
    (tmp_path / "train/_classes.csv").write_text(
        "filename, cat, dog, Unlabeled\n0.png, 1, 0, 0\n1.png, 0, 0, 1\n"
    )
    (tmp_path / "valid/metadata.jsonl").write_text('{"file_name": "2.png", "kind": "dog"}\n')
    rows = reading.read(tmp_path, Hints()).rows
    assert {row.id: row.label for row in rows} == {"train/0.png": "cat", "valid/2.png": "dog"}
    with pytest.raises(UserError, match="parts, but no class folders"):
        data.load(Data(str(tmp_path)))


def test_one_folder_of_folders_is_not_guessed_at(tmp_path, photos):
    lay_out(tmp_path, photos, "cat/monday", "cat/tuesday")
    with pytest.raises(UserError, match="cat may be its only class"):
        reading.read(tmp_path, Hints())
    lay_out(
        tmp_path / "parts", photos, "train/cat", "train/dog", "val/cat/monday", "val/cat/tuesday"
    )
    assert {row.label for row in reading.read(tmp_path / "parts", Hints()).rows} == {"cat", "dog"}
