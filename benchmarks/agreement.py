"""Checks that al_jax and its PyTorch peer compute the same losses, gradients and variances.

    python -m benchmarks.agreement

Both get our initial weights and the same views, on an eighth of the published batch.
"""

import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import torch
from flax import traverse_util

from al_jax.learners.network import inference
from al_jax.models.network import Forward
from al_jax.objectives import mixmatch
from al_jax.objectives.base import Batch, Labelled, Objective
from benchmarks import torch_peer
from benchmarks.ours import learner_for
from benchmarks.races import photo_crops

SIZE = 8
VIEWS = {"mixmatch": 3, "fixmatch": 15, "activematch": 17}
# Rounding flips a few ReLUs, which moves a gradient far more than a loss.
TOLERANCES = {"loss": 1e-4, "gradient": 2e-2, "variances": 1e-3}


def paired(variables: dict, recipe: torch_peer.Recipe) -> list[tuple[tuple, torch.Tensor]]:
    """Each of our kernels with the peer's. Every other parameter starts at 0 or 1 in both."""

    def place(path: tuple) -> tuple:
        layer = path[1].rpartition("_")[2]
        return path[0], path[1].startswith("layer"), int(layer) if layer.isdigit() else 0, path

    flat = traverse_util.flatten_dict(variables["params"])
    ours = sorted((path for path in flat if flat[path].ndim > 1), key=place)
    theirs = [param for param in recipe.params if param.ndim > 1]
    return list(zip(ours, theirs, strict=False))


def as_torch(kernel: jax.Array) -> torch.Tensor:
    return torch.tensor(np.asarray(kernel).transpose((3, 2, 0, 1) if kernel.ndim == 4 else (1, 0)))


def both(method: str) -> tuple:
    settings = [f"--config.batch_size={SIZE}", "--config.precision=float32"]
    learner = learner_for(method, photo_crops(200), *settings, "--config.augmentations=3")
    variables, recipe = jax.device_get(learner.state.variables), torch_peer.Recipe(method, False)
    # A confident classifier, so that some guesses pass FixMatch's threshold.
    variables["params"]["logits"]["Dense_0"]["kernel"] = (
        8 * variables["params"]["logits"]["Dense_0"]["kernel"]
    )
    flat = traverse_util.flatten_dict(variables["params"])
    with torch.no_grad():
        for path, param in paired(variables, recipe):
            param.copy_(as_torch(flat[path]))
        for layer in (recipe.classify, *recipe.project[::2]):
            layer.bias.zero_()
    return learner, variables, recipe


def normalised(learner, images: np.ndarray) -> torch.Tensor:
    scaled = (images / 255 - learner.config.pixel_mean) / learner.config.pixel_std
    return torch.tensor(scaled, dtype=torch.float32).permute(0, 3, 1, 2)


def step_differences(method: str) -> dict[str, float]:
    learner, variables, recipe = both(method)
    images, labels = np.float32(photo_crops(VIEWS[method] * SIZE)), np.arange(SIZE) % 3
    if method == "mixmatch":
        views = [images[SIZE : 2 * SIZE], images[2 * SIZE :], images[:SIZE]]
    else:
        views = np.split(images, [SIZE, 8 * SIZE, 15 * SIZE])
        views[3] = np.stack(np.split(views[3], 2), axis=1).reshape(-1, 32, 32, 3)
    rng = np.random.default_rng(0)
    shares, partners = np.float32(rng.uniform(0.5, 1, 3 * SIZE)), rng.permutation(3 * SIZE)
    labelled = Labelled(images[:SIZE], jnp.asarray(labels))
    batch = Batch((labelled, labelled), images[:SIZE], jnp.int32(10**6), jax.random.key(0))

    def loss(params: dict) -> tuple:
        forward = Forward(learner.network, {**variables, "params": params}, jax.random.key(0))
        outcome = learner.phases[-1].objective.loss(forward, batch, ())
        return outcome.loss, outcome.metrics

    with (
        mock.patch.object(Objective, "augment", side_effect=map(jnp.asarray, views)),
        mock.patch.object(mixmatch, "mixup_weights", return_value=jnp.asarray(shares)),
        mock.patch.object(jax.random, "permutation", return_value=jnp.asarray(partners)),
    ):
        (ours, metrics), gradient = jax.jit(jax.value_and_grad(loss, has_aux=True))(
            variables["params"]
        )
    assert metrics["unlabelled_loss"] > 0
    recipe.mixing = lambda count: (torch.tensor(shares), torch.tensor(partners))
    theirs = getattr(recipe, method)(normalised(learner, images), torch.tensor(labels))
    theirs.backward()
    flat = traverse_util.flatten_dict(gradient)
    errors = [
        (as_torch(flat[path]) - p.grad).norm() / p.grad.norm()
        for path, p in paired(variables, recipe)
    ]
    return {"loss": abs(float(ours) / theirs.item() - 1), "gradient": float(max(errors))}


def variance_differences() -> dict[str, float]:
    learner, variables, recipe = both("mixmatch")
    recipe.backbone.eval()
    images = np.float32(learner.pool[:16])
    with mock.patch.object(inference, "weak_view", lambda key, image, _: jnp.float32(image[::-1])):
        ours = learner.scorer.score(
            variables, learner.pool.take(np.arange(16)), frozenset({"variances"})
        )
    theirs = recipe.variances(
        normalised(learner, np.concatenate([images, *[images[:, ::-1]] * 3])), 4
    )
    return {"variances": float(np.abs(ours["variances"] - theirs.numpy()).max() / theirs.max())}


if __name__ == "__main__":
    found = {method: step_differences(method) for method in VIEWS} | {
        "scoring": variance_differences()
    }
    for name, differences in found.items():
        print(f"{name}: " + ", ".join(f"{what} {value:.1e}" for what, value in differences.items()))
    sys.exit(any(d[what] > TOLERANCES[what] for d in found.values() for what in d))
