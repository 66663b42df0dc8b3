import io
import itertools

import numpy as np
import pytest
from helpers import run_here
from PIL import Image

from al_jax import data
from al_jax.config import Data, update
from al_jax.data import pixels, split, tfds
from al_jax.data.folder import images_below
from al_jax.engine import config_loader
from al_jax.errors import UserError
from al_jax.learners import resolve
from al_jax.models.encoder import Encoder
from al_jax.project.sheets import reading
from al_jax.project.sheets.sheet import Hints


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def load(source, **settings):
    return data.load(Data(source=str(source), **settings))


def by_id(dataset):
    return dict(zip(dataset.pool_ids.tolist(), dataset.pool[:], strict=True))


@pytest.fixture
def folder(tmp_path, photos):
    for number, photo in enumerate(photos):
        part = "test" if number % 4 == 0 else "train"
        save(tmp_path / "set" / part / ("temple", "花")[number // 8] / f"{number}.png", photo)
    return tmp_path / "set"


def test_a_folder_gives_its_pixels_ids_and_classes(folder, photos):
    dataset = load(folder)
    assert (dataset.classes, len(dataset.pool), len(dataset.test)) == (["temple", "花"], 12, 4)
    np.testing.assert_array_equal(by_id(dataset)["train/花/9.png"], photos[9])
    assert [dataset.classes[n] for n in dataset.pool_labels] == [
        name.split("/")[1] for name in dataset.pool_ids
    ]


def test_images_are_decoded_once_until_they_change(folder, photos, monkeypatch):
    first = load(folder)
    with monkeypatch.context() as patch:
        patch.setattr(pixels, "decode", None)
        assert load(folder).fingerprint == first.fingerprint
    save(folder / "test/temple/0.png", photos[0][::-1])
    changed = load(folder)
    assert changed.fingerprint != first.fingerprint
    assert changed.pool_fingerprint == first.pool_fingerprint
    assert load(folder.rename(folder.with_name("moved"))).fingerprint == changed.fingerprint


def test_files_as_people_save_them(folder, photos, caplog):
    here, photo = folder / "train/temple", Image.fromarray(photos[0])
    exif = Image.Exif()
    exif[0x0112] = 6
    save(here / "turned.PNG", photo.rotate(90), exif=exif)
    save(here / "deeper/alpha.webp", photo.convert("RGBA"), lossless=True)
    save(here / "cmyk.TIF", photo.convert("CMYK"))
    save(here / "wide.bmp", photo.resize((96, 64), Image.Resampling.NEAREST))
    save(here / "pages.tiff", photo, save_all=True, append_images=[photo])
    for junk in ("._1.png", ".DS_Store", "Thumbs.db", "1.xmp", "empty.jpg", "phone.heic"):
        (here / junk).write_bytes(b"")
    (here / "cut.png").write_bytes((here / "1.png").read_bytes()[:200])
    (here / "loop").symlink_to(folder)

    images = by_id(load(folder))
    assert len(images) == 17
    for name in ("turned.PNG", "deeper/alpha.webp", "cmyk.TIF", "pages.tiff"):
        np.testing.assert_array_equal(images[f"train/temple/{name}"], photos[0])
    assert np.abs(np.int32(images["train/temple/wide.bmp"]) - photos[0]).mean() < 10
    assert "Skipped 3 unreadable" in caplog.text


def test_twelve_bit_images_share_one_scale(tmp_path):
    for level in (0, 1000, 2000, 4000):
        for part, name in [("train", "a"), ("test", "b")]:
            save(tmp_path / f"set/{part}/{name}/{level}.tif", np.full((8, 8), level, np.uint16))
    assert load(tmp_path / "set").pool[:][:, 0, 0, 0].tolist() == [0, 62, 125, 249]


@pytest.mark.parametrize("seed", range(10))
def test_a_split_keeps_copies_together_and_classes_in_the_pool(seed):
    rng = np.random.default_rng(seed)
    digests = rng.integers(0, 300, 500).astype(np.uint64)
    labels = np.minimum(digests // 40, digests % 9)
    is_test = split.held_out(digests, labels, 0.25, seed)
    assert not set(digests[is_test]) & set(digests[~is_test])
    for label in set(labels):
        distinct = len(set(digests[labels == label]))
        assert len(set(digests[(labels == label) & ~is_test])) == max(1, int(0.75 * distinct))


def test_limits_exclusions_and_a_fresh_split(folder, photos):
    save(folder / "train/BACKGROUND/0.png", photos[0][::-1])
    settings = {"resplit": True, "test_fraction": 0.5, "exclude_classes": ("background",)}
    dataset = load(folder, image_size=16, **settings)
    assert (dataset.classes, dataset.pool.shape) == (["temple", "花"], (8, 16, 16, 3))
    limited = load(folder, image_size=16, pool_size=5, test_size=2, **settings)
    assert (len(limited.pool), len(limited.test)) == (5, 2)
    assert set(limited.pool_ids) < set(dataset.pool_ids)


def test_digit_ids_are_scikit_learns_row_numbers():
    from sklearn.datasets import load_digits

    dataset, digits = load("digits"), load_digits()
    np.testing.assert_array_equal(dataset.pool_labels, digits.target[dataset.pool_ids])
    expected = np.rint(digits.images[dataset.pool_ids] * 255 / 16)
    np.testing.assert_array_equal(dataset.pool[:][..., 0], expected)


@pytest.mark.parametrize(
    "form", [lambda x: x, lambda x: x / 255, np.int64, lambda x: x.transpose(0, 3, 1, 2)]
)
def test_npz_in_medmnists_and_other_forms(tmp_path, photos, form):
    photos, labels = photos.copy(), np.arange(16)[:, None] % 2 * 8 + 2
    photos[0, 0, 0], photos[0, 0, 1] = 0, 255
    parts = {"train": slice(12), "val": slice(1), "test": slice(12, 16)}
    arrays = {f"{name}_images": form(photos[rows]) for name, rows in parts.items()}
    arrays |= {f"{name}_labels": labels[rows] for name, rows in parts.items()}
    np.savez_compressed(tmp_path / "set.npz", **arrays)
    dataset = load(tmp_path / "set.npz")
    np.testing.assert_array_equal(dataset.pool[:], photos[:12])
    np.testing.assert_array_equal(dataset.test[:], photos[12:])
    assert (dataset.classes, dataset.pool_ids.tolist()) == (["2", "10"], list(range(12)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train_labels": None}, "no array named train_labels"),
        ({"train_labels": np.zeros((16, 3))}, "one value for each"),
        ({"train_labels": np.zeros(16)}, "two or more classes"),
        ({"train_labels": -np.ones(16)}, "from 0 up"),
        ({"train_labels": np.array([{}] * 16)}, "plain arrays"),
        ({"train_ids": np.array(["a"] * 16)}, "repeats an id"),
        ({"train_images": np.zeros((16, 9))}, "must be numbers shaped"),
        ({"train_images": np.zeros((0, 8, 8)), "train_labels": np.zeros(0)}, "no readable"),
    ],
)
def test_bad_npz_files_are_named(tmp_path, photos, changes, message):
    arrays = {"train_images": photos, "train_labels": np.arange(16) % 2} | changes
    np.savez(tmp_path / "set.npz", **{k: v for k, v in arrays.items() if v is not None})
    with pytest.raises(UserError, match=message):
        load(tmp_path / "set.npz")


def test_bad_paths_are_named(tmp_path, photos):
    (tmp_path / "empty").mkdir()
    (tmp_path / "text.npz").write_text("not an archive")
    save(tmp_path / "flat/0.png", photos[0])
    for name, message in [
        ("absent", "does not exist"),
        ("empty", "no images"),
        ("flat", "in no class folder"),
        ("text.npz", "not a readable .npz"),
    ]:
        with pytest.raises(UserError, match=message):
            load(tmp_path / name)


def test_a_missing_tfds_set_names_prepare_and_the_extra(monkeypatch):
    pytest.importorskip("tensorflow_datasets")
    monkeypatch.setattr(tfds, "_has_extra", lambda: False)
    with pytest.raises(UserError, match=r"al_jax prepare --data=tfds:cifar10.*tfds extra"):
        load("tfds:cifar10")
    with pytest.raises(UserError, match="needs the tfds extra"):
        data.download("tfds:cifar10")


def test_a_tfds_set_is_prepared_and_read(photos, monkeypatch):
    pytest.importorskip("array_record")
    library = tfds._library()

    class PhotoCrops(library.core.GeneratorBasedBuilder):
        """Yields PNG bytes, for which TFDS needs no TensorFlow."""

        VERSION = library.core.Version("1.0.0")

        def _info(self):
            features = library.features
            kinds = {"image": features.Image(), "label": features.ClassLabel(names=["b", "a"])}
            return library.core.DatasetInfo(
                builder=self,
                features=features.FeaturesDict(kinds),
                supervised_keys=("image", "label"),
            )

        def _split_generators(self, manager):
            parts = {"train": range(12), "test": range(12, 16)}
            return {name: self._generate_examples(rows) for name, rows in parts.items()}

        def _generate_examples(self, rows):
            for row in rows:
                Image.fromarray(photos[row]).save(file := io.BytesIO(), "PNG")
                yield row, {"image": file.getvalue(), "label": row % 2}

    monkeypatch.setattr(tfds, "_has_extra", lambda: True)
    data.download("tfds:photo_crops")
    dataset = load("tfds:photo_crops")
    names = [dataset.classes[label] for label in dataset.pool_labels]
    found = {image.tobytes(): name for image, name in zip(dataset.pool[:], names, strict=True)}
    assert found == {photos[row].tobytes(): "ba"[row % 2] for row in range(12)}
    assert len(dataset.test) == 4


@pytest.mark.parametrize(
    ("train", "test"), [("Training", "Testing"), ("train", "valid"), ("train_set", "val")]
)
def test_the_parts_under_the_names_that_people_give_them(folder, train, test):
    expected = load(folder).fingerprint
    (folder / "train").rename(folder / train)
    (folder / "test").rename(folder / test)
    assert load(folder).fingerprint == expected
    assert len(data.open_inputs(str(folder), labelled=True)) == 4
    assert {row.label for row in reading.read(folder, Hints()).rows} == {"temple", "花"}


def test_folders_and_arrays_that_play_no_part_are_named(folder, photos, tmp_path, told):
    for name in ("val/temple/0.png", "extra/0.png", "train/no_label/0.png"):
        save(folder / name, photos[0][::-1])
    for _ in range(2):  # The second time, from the cache.
        told.clear()
        assert load(folder).classes == ["temple", "花"]
        assert f"Not used from {folder}: extra, val." in told.text
        assert "Left out 1 image(s) that have no label" in told.text
    assert "no_label" not in {row.label for row in reading.read(folder, Hints()).rows}

    both = {"train_images": photos, "train_embeddings": np.eye(16)}
    np.savez(path := tmp_path / "both.npz", train_labels=np.arange(16) % 2, **both)
    load(path)
    assert "train_embeddings." in told.text
    with pytest.raises(UserError, match="both train_images and train_embeddings"):
        run_here(tmp_path / "run", "pretrained", path)


def test_test_images_that_are_in_the_pool_are_counted(folder, photos, caplog):
    for number in (0, 4, 8):
        save(folder / "train/temple" / f"copy{number}.bmp", photos[number])
    load(folder)
    assert "3 of 4 test images are also in the pool" in caplog.text


@pytest.mark.parametrize("kind", ["folder", "npz"])
def test_every_learner_gets_the_same_split(tmp_path, photos, bench, kind):
    labels = np.arange(16) % 2
    np.savez(tmp_path / "set.npz", train_images=photos, train_labels=labels)
    for number, photo in enumerate(photos):
        save(tmp_path / f"set/{labels[number]}/{number}.png", photo)
    source = str(tmp_path / ("set" if kind == "folder" else "set.npz"))
    settings = bench.settings | {"weights": str(bench.settings["weights"])}
    encoder = Encoder(resolve(update(config_loader.load("pretrained"), settings)))
    learners = [(None, None), (8, None), (28, encoder)]
    pools = [data.load(Data(source, size, split_seed=3), each).pool_ids for size, each in learners]
    assert pools[0].tolist() == pools[1].tolist() == pools[2].tolist()


def test_folders_that_link_to_each_other_are_listed_once(tmp_path, photos):
    for name in "abc":
        save(tmp_path / "set" / name / "0.png", photos[0])
    for here, there in itertools.permutations("abc", 2):
        (tmp_path / "set" / here / there).symlink_to(tmp_path / "set" / there)
    (tmp_path / "set/circle").symlink_to("circle")
    assert images_below(tmp_path / "set") == ["a/0.png", "b/0.png", "c/0.png"]
    (tmp_path / "set/train").mkdir()
    (tmp_path / "set/train/cat").symlink_to(tmp_path / "set/a")
    assert "train/cat/0.png" in images_below(tmp_path / "set")


def test_embeddings_past_the_limit_are_refused(tmp_path):
    np.save(tmp_path / "wide.npy", np.zeros((3, 25_088), np.float16))
    with pytest.raises(UserError, match="25,088 values each, and the limit is 8,192"):
        data.open_catalogue(str(tmp_path / "wide.npy"))
