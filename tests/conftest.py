import os
import shutil
import tempfile

# Set before JAX starts. Every device but the first is used only by tests that ask for it.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ.update(TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true", HF_HUB_OFFLINE="1")
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
# On a CPU, compiling takes most of the tests' time, and this halves it.
if not shutil.which("nvidia-smi"):
    os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# Workers and subprocesses share one compilation cache, which lasts as long as the test run.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _compiled = tempfile.TemporaryDirectory()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _compiled.name
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"

import logging

import numpy as np
import pytest
from sklearn.datasets import load_sample_images


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AL_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))


@pytest.fixture
def told(caplog):
    """What al_jax has said to the user."""
    caplog.set_level(logging.INFO, "al_jax")
    return caplog


@pytest.fixture
def bench(tmp_path, dinov2_weights):
    from workbench import Workbench

    return Workbench(tmp_path, dinov2_weights)


@pytest.fixture(scope="session")
def dinov2_weights(tmp_path_factory):
    from workbench import write_dinov2_weights

    return write_dinov2_weights(tmp_path_factory.mktemp("dinov2"))


@pytest.fixture
def reader(bench, tmp_path, monkeypatch):
    """A bench whose SigLIP knows the colours' names, and makes nothing of any other text."""
    from workbench import COLOURS, picture, write_siglip_weights

    from al_jax.config import Config, Text
    from al_jax.learners import resolve
    from al_jax.models.encoder import image_tower
    from al_jax.models.text import PROMPT, TextEncoder

    text = Text("plugins:TinySigLIP", str(write_siglip_weights(tmp_path)))
    bench.settings |= {"text.model": text.model, "text.weights": text.weights}
    tower = image_tower(resolve(Config(text=text, precision="float32")))
    pairs = tower.map(lambda name: np.asarray(picture(name, 0).resize((224, 224))), list(COLOURS))
    known = {PROMPT.format(name): vector for name, vector in pairs}
    vague = np.mean(list(known.values()), axis=0)
    monkeypatch.setattr(
        TextEncoder, "encode", lambda _, texts: [known.get(t, vague) for t in texts]
    )
    return bench


@pytest.fixture(scope="session")
def photos():
    """Sixteen 32×32 crops of scikit-learn's two photographs."""
    rng = np.random.default_rng(0)
    return np.stack(
        [
            photo[top : top + 128 : 4, left : left + 128 : 4]
            for photo in load_sample_images().images
            for top, left in rng.integers(0, 290, (8, 2))
        ]
    )


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def page(chromium):
    with chromium.new_context() as context:
        context.set_default_timeout(60_000)
        yield context.new_page()
