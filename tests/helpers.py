import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from sklearn.datasets import load_digits

from al_jax import parallel
from al_jax.cli import Arguments, run
from al_jax.cli.overrides import request
from al_jax.config import Config, update, with_derived_settings
from al_jax.data.images import Images
from al_jax.engine.checkpoint import Checkpoints
from al_jax.engine.recipe import resolved_config
from al_jax.engine.workdir import Workdir
from al_jax.learners.network.learner import NetworkLearner
from al_jax.objectives import METHODS, PRETRAINING_METHODS, find_method

TESTS = Path(__file__).parent
four_devices = pytest.mark.skipif(jax.device_count() < 4, reason="needs four devices")
on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="bit-exact only on a CPU")

# Each paper's whole pipeline, at a size that takes seconds.
TINY = {
    "model": "plugins:Tiny",
    "precision": "float32",
    "batch_size": 8,
    "steps": 12,
    "finetune_steps": 12,
    "eval_every": 4,
    "data.pool_size": 200,
}
DIVERSITY = TINY | {"budgets": (6, 4), "augmentations": 2, "pretrain.steps": 6}
ACTIVEMATCH = TINY | {"budgets": (6, 4), "query_every": 2, "unlabelled_ratio": 2}
ACTIVEMATCH |= {"augment.operations": 1, "fixmatch.threshold": 0.2}
PIPELINES = {"digits": DIVERSITY, "activematch_digits": ACTIVEMATCH}


def overrides(settings):
    return tuple(f"--config.{name}={value}" for name, value in settings.items())


def requested_config(arguments):
    return resolved_config(request(arguments))


def run_here(workdir, config="digits", data=None, checkpoint_seconds=300, devices=1, **changes):
    """Calls `al_jax run` in this process. A `__` in a keyword stands for a dot."""
    settings = PIPELINES.get(config, {}) | {k.replace("__", "."): v for k, v in changes.items()}
    data = data and str(data)
    call = Arguments(
        str(workdir), config, overrides(settings), data, None, None, checkpoint_seconds
    )
    real = parallel.Devices
    with mock.patch.object(parallel, "Devices", lambda count=devices: real(count)):
        run.main(call)
    return results(workdir)


def environment(devices=1):
    path = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": path, "JAX_NUM_CPU_DEVICES": str(devices)}


def command(*arguments):
    return [sys.executable, "-m", "al_jax", *map(str, arguments)]


def al_jax(*arguments, devices=1):
    return subprocess.run(
        command(*arguments), env=environment(devices), capture_output=True, text=True, timeout=300
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def results(workdir):
    return json.loads((Path(workdir) / "results.json").read_text())["rounds"]


def final_state(workdir, folder="checkpoints"):
    saved = Checkpoints(Workdir(str(workdir)).path / folder, read_only=True)
    return saved.restore(saved.numbers()[-1])["arrays"]


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_same(a, b, tolerance=0.0):
    assert jax.tree.structure(a) == jax.tree.structure(b)
    for (path, x), y in zip(jax.tree.leaves_with_path(a), jax.tree.leaves(b), strict=True):
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance, err_msg=str(path))


def digit_images(count=None):
    digits = load_digits()
    pixels = (digits.images[:count, :, :, None] * 255 / 16).astype(np.uint8)
    return Images(pixels, np.arange(len(pixels))), digits.target[:count]


def resolved(method, **changes):
    config = Config(method=method, model="plugins:Tiny", precision="float32", batch_size=8)
    update(config, {name.replace("__", "."): value for name, value in changes.items()})
    return with_derived_settings(
        config, find_method(method, METHODS | PRETRAINING_METHODS).defaults
    )


def learner(config, devices=1, labels=5, pool=100):
    """A fresh learner on digits. By default half the classes have no label."""
    images, targets = digit_images(pool)
    made = NetworkLearner(config, images, 10, config.steps, parallel.Devices(devices))
    made.initialise()
    made.set_labels(np.arange(labels), targets[:labels])
    return made


def softmax(logits):
    shares = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return shares / shares.sum(axis=-1, keepdims=True)
