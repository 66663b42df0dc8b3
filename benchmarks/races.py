"""The work of each race, for al_jax and for its peers.

A contender is a function that sets up and returns `work(units)`. It imports its own libraries, so
that each process's memory is that contender's alone.
"""

import importlib
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

GPU = shutil.which("nvidia-smi") is not None
# Images in one unit of work.
SCORED = 1000 if GPU else 10
PHOTOS = 1024 if GPU else 32
Work = Callable[[int], object]


class Race(NamedTuple):
    contenders: dict[str, Callable[[], Work]]
    gigaflops: float = 0  # In one unit, if every product were computed directly.
    gigabytes: float = 0  # That one unit must read at least once.


def photo_crops(count: int = 5000) -> np.ndarray:
    from sklearn.datasets import load_sample_images

    corners = np.random.default_rng(0).integers(0, 290, (count, 2))
    photos = load_sample_images().images
    return np.stack([photos[y % 2][y : y + 128 : 4, x : x + 128 : 4] for y, x in corners])


def photo_folder(size: tuple[int, int]) -> Path:
    """JPEGs of this size, which differ in their last bytes so that none is a duplicate."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    folder = Path(os.environ["AL_JAX_CACHE"], "photos")
    folder.mkdir()
    for number, photo in enumerate(load_sample_images().images):
        Image.fromarray(photo).resize(size).save(first := folder / f"{number}.jpg", quality=90)
        for copy in range(number + 2, PHOTOS, 2):
            (folder / f"{copy}.jpg").write_bytes(first.read_bytes() + str(copy).encode())
    return folder


def dinov2() -> str:
    """A folder with DINOv2-small's shapes. The values do not matter, so none is fetched."""
    from transformers import Dinov2Config, Dinov2Model

    folder = f"{os.environ['AL_JAX_CACHE']}/dinov2"
    Dinov2Model(
        Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=224)
    ).save_pretrained(folder)
    return folder


def clusters(count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    points, labels = rng.standard_normal((count, width), np.float32), np.arange(count) % 100
    for label, centre in enumerate(rng.standard_normal((100, width), np.float32)):
        points[label::100] += centre
    return points, labels


def side(name: str) -> Any:
    return importlib.import_module(f"benchmarks.{name}")


def on_images(module: str, kind: str, **settings: Any) -> Work:
    return getattr(side(module), kind)(pool=photo_crops(), **settings)


def on_photos(module: str, size: tuple[int, int], **settings: Any) -> Work:
    return side(module).embedding(photo_folder(size), dinov2(), **settings)


def our_picks(strategy: str, count: int, width: int, budget: int, labelled: int = 0) -> Work:
    import al_jax

    points, labels = clusters(count, width)
    classifier = fitted(points[:labelled], labels[:labelled]) if strategy == "badge" else None

    def pick(seed: int) -> object:
        shares = classifier.predict_proba(points) if classifier else None
        return al_jax.select(points, budget, strategy, range(labelled), shares, seed=seed)

    return lambda units: [pick(seed) for seed in range(units)]


def fitted(points: np.ndarray, labels: np.ndarray) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression().fit(points, labels)


def scikit_learn_picks(count: int, width: int, budget: int) -> Work:
    from sklearn.cluster import kmeans_plusplus

    points = clusters(count, width)[0]
    return lambda units: [kmeans_plusplus(points, budget, n_local_trials=1) for _ in range(units)]


def scikit_activeml_picks(
    strategy: str, count: int, width: int, budget: int, labelled: int
) -> Work:
    from skactiveml.classifier import SklearnClassifier

    points, labels = clusters(count, width)
    known, extra = np.where(np.arange(count) < labelled, labels, np.nan), {}
    if strategy == "Badge":
        wrapped = SklearnClassifier(
            fitted(points[:labelled], labels[:labelled]), classes=range(100)
        )
        extra = {"clf": wrapped.fit(points, known), "fit_clf": False}
    sampler = side("active_peers").STRATEGIES[strategy][0](random_state=0)
    return lambda units: [
        sampler.query(points, known, batch_size=budget, **extra) for _ in range(units)
    ]


def races() -> dict[str, Race]:
    def with_torch(make: Callable, ours: dict[str, dict], **common: Any) -> dict[str, Any]:
        peers = {"PyTorch eager": {"compiled": False}, "torch.compile": {"compiled": True}}
        return {
            name: partial(make, module, **common, **settings)
            for module, contenders in (("ours", ours), ("torch_peer", peers))
            for name, settings in contenders.items()
        }

    def picking(ours: str, theirs: str) -> Race:
        work = (20_000, 384, 50, 100)
        peer = partial(scikit_activeml_picks, theirs, *work)
        return Race({"al_jax": partial(our_picks, ours, *work), "scikit-activeml": peer}, 0, 0.031)

    steps, plain = partial(with_torch, on_images, kind="training"), {"al_jax": {}}
    joint = {"al_jax": {"joint_batch": True}}
    both = joint | {"al_jax, joint_batch=false": {"joint_batch": False}}
    # GFLOP in a forward pass over one image. A backward pass takes twice as many.
    wide, resnet, transformer = 0.43, 1.11, 12.3
    variances = with_torch(on_images, plain, kind="variances", images_per_unit=SCORED)
    seeding = {
        "al_jax": partial(our_picks, "kmeans++", 50_000, 512, 1000),
        "scikit-learn": partial(scikit_learn_picks, 50_000, 512, 1000),
    }
    return {
        "kmeans++": Race(seeding, 0, 0.102),
        "kmeans++_million": Race(
            {"al_jax": partial(our_picks, "kmeans++", 10**6, 384, 1000)}, 0, 1.536
        ),
        "coreset": picking("coreset", "CoreSet"),
        "badge": picking("badge", "Badge"),
        "maxherding": picking("maxherding", "MaxHerding"),
        "typiclust": picking("typiclust", "TypiClust"),
        "activematch": Race(steps(both, method="activematch"), 3 * 1088 * resnet),
        "fixmatch": Race(steps(both, method="fixmatch"), 3 * 960 * wide),
        "mixmatch": Race(steps(joint, method="mixmatch"), (3 * 192 + 128) * wide),
        "variances": Race(variances, 51 * SCORED * wide),
        "embed": Race(with_torch(on_photos, plain, size=(1024, 768)), PHOTOS * transformer),
        "embed_12mp": Race(with_torch(on_photos, plain, size=(4000, 3000)), PHOTOS * transformer),
    }
