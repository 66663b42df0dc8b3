import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import traverse_util
from helpers import assert_same, learner, resolved
from safetensors.numpy import save_file

from al_jax.config import Config
from al_jax.errors import UserError
from al_jax.models import MODELS, build_network, layers, winograd, with_pretrained_backbone
from al_jax.models.network import Head
from al_jax.parallel import Devices

# Parameters with ten classes. The ResNets' are torchvision's with its classifier swapped.
SIZES = {
    "small": (142_570, 128),
    "wrn28_2": (1_467_610, 128),
    "wrn28_8": (23_354_842, 512),
    "resnet18_small": (11_173_962, 512),
    "resnet18": (11_181_642, 512),
    "resnet50": (23_528_522, 2048),
    "nin": (1_412_298, 192),
    # As transformers counts them, less the mask token and the positions beyond 224 pixels.
    "dinov2_small": (21_632_650, 384),
    "dinov2_base": (85_732_618, 768),
    "siglip2_base": (92_891_914, 768),
}
TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


def shapes(model, side=32):
    network = build_network(resolved("supervised", model=model), (Head("logits", 10),), Devices(1))
    images = np.zeros((2, side, side, 3), np.float32)
    return jax.eval_shape(lambda: network.init_with_output(jax.random.key(0), images, False))


@pytest.mark.parametrize("model", MODELS)
def test_sizes(model):
    outputs, variables = shapes(model, 224 if model.startswith(("dinov2", "siglip")) else 32)
    count = sum(leaf.size for leaf in jax.tree.leaves(variables["params"]))
    assert (count, outputs["features"].shape[1]) == SIZES[model]


@pytest.mark.parametrize(("size", "stride", "side"), [(3, 1, 6), (3, 2, 7), (1, 2, 6), (7, 2, 10)])
def test_convolution_gradients_match_xla(monkeypatch, size, stride, side):
    monkeypatch.setattr(layers, "PATCH_CHUNK", 2500)
    rng = np.random.default_rng(0)
    x, kernel = (np.float32(rng.normal(size=s)) for s in [(6, side, side, 3), (size, size, 3, 4)])

    def gradients(convolve):
        return jax.jit(jax.grad(lambda *a: jax.numpy.sin(convolve(*a, stride)).sum(), (0, 1)))

    with jax.default_matmul_precision("highest"):
        ours, stock = (gradients(f)(x, kernel) for f in (layers.convolve, layers._stock_convolve))
    assert_same(ours, stock, tolerance=2e-4)


@pytest.mark.parametrize(("count", "height", "width"), [(32, 4, 4), (9, 7, 10), (6, 32, 32)])
def test_winograd_matches_xla(count, height, width):
    rng = np.random.default_rng(0)
    x, kernel = (
        np.float32(rng.normal(size=s)) for s in [(count, height, width, 16), (3, 3, 16, 24)]
    )
    assert winograd.suits(x, kernel)
    with jax.default_matmul_precision("highest"):
        y, backward = jax.vjp(lambda *both: layers._stock_convolve(*both, 1), x, kernel)
        ours = winograd.convolve(x, kernel), *winograd.gradients(x, kernel, y)
        for found, expected in zip(ours, (y, *backward(y)), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_batch_norm_matches_flax():
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(2, 3, (5, 4, 4, 3)))
    scale, bias, mean, var = np.float32(rng.random((4, 3)))

    def run(layer, argument):
        def loss(params, x):
            variables = {"params": params, "batch_stats": {"mean": mean, "var": var}}
            y, statistics = layer.apply(variables, x, argument, mutable=True)
            return jax.numpy.sin(y).sum(), statistics

        return jax.jit(jax.value_and_grad(loss, (0, 1), True))({"scale": scale, "bias": bias}, x)

    for train in (True, False):
        ours = run(layers.BatchNorm(0.9, Devices(1)), train)
        assert_same(ours, run(nn.BatchNorm(momentum=0.9), not train), tolerance=1e-4)


@pytest.fixture(scope="module")
def resnet18_file(tmp_path_factory):
    """Made-up weights under PyTorch's names and a prefix. benchmarks/ checks real ones."""
    rng, tensors = np.random.default_rng(0), {"fc.weight": np.zeros(1)}
    for (_, part, *path, kind), leaf in traverse_util.flatten_dict(shapes("resnet18")[1]).items():
        if part == "backbone":
            shape = np.array(leaf.shape)[[3, 2, 0, 1] if leaf.ndim == 4 else [0]]
            name = ".".join(["module.encoder", *path, TORCH_NAMES.get(kind, kind)])
            tensors[name] = rng.random(shape, np.float32)
    path = tmp_path_factory.mktemp("weights") / "model.safetensors"
    save_file(tensors, path)
    return path, tensors


def test_pretrained_weights_are_the_starting_point_even_for_grey_images(resnet18_file):
    path, tensors = resnet18_file
    made = learner(resolved("supervised", model="resnet18", weights=str(path.parent)))
    variables = made.state.evaluation_variables
    kernel = variables["params"]["backbone"]["layer2.0"]["conv1"]["kernel"]
    assert kernel[0, 1, 2, 3] == tensors["module.encoder.layer2.0.conv1.weight"][3, 2, 0, 1]
    variance = variables["batch_stats"]["backbone"]["bn1"]["var"]
    np.testing.assert_array_equal(variance, tensors["module.encoder.bn1.running_var"])


def test_weights_that_cannot_serve_are_named(resnet18_file, tmp_path):
    (tmp_path / "text.safetensors").write_text("not tensors")
    for model, name, message in [
        ("resnet50", resnet18_file[0], "do not fit the model"),
        ("resnet18_small", resnet18_file[0], "do not fit the model at conv1"),
        ("small", tmp_path / "text.safetensors", "not a safetensors file"),
        ("small", tmp_path / "absent.safetensors", "do not exist"),
        ("small", "example/not-cached", "al_jax prepare"),
    ]:
        with pytest.raises(UserError, match=message):
            with_pretrained_backbone(Config(model=model, weights=str(name)), shapes(model)[1])
