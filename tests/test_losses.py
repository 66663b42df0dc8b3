"""Each loss against NumPy, on a stand-in network that records what it is shown."""

import jax
import numpy as np
import pytest
from helpers import four_devices, resolved, softmax
from scipy import stats

from al_jax.objectives import phases
from al_jax.objectives.base import Batch, Labelled
from al_jax.objectives.contrastive import contrastive_loss
from al_jax.objectives.mixmatch import mixup_weights
from al_jax.parallel import Devices

CLASSES = 3
STILL = {"augment__flip": False, "augment__shift": 0.0}
pytestmark = pytest.mark.usefixtures("exact_products")


@pytest.fixture
def exact_products():
    with jax.default_matmul_precision("highest"):
        yield


class Linear:
    def __init__(self, pixels):
        self.weights = np.random.default_rng(1).normal(size=(pixels, 4)) / 150
        self.variables = {"params": np.float32(1)}
        self.seen = []

    def outputs(self, images):
        return (np.reshape(images, (len(images), -1)) - 128.0) @ self.weights

    def __call__(self, images, track=True, params=None):
        self.seen.append(np.asarray(images))
        x = self.outputs(self.seen[-1])
        return {"logits": x[:, :CLASSES], "rotation": x, "projection": x, "prediction": x + 1}

    def guess(self, images, track=False):
        return softmax(self(images)["logits"])


def evaluate(config, labelled=None, unlabelled=None, step=0, phase=-1):
    rng = np.random.default_rng(0)
    if labelled is None:
        labelled, unlabelled = (rng.integers(0, 256, (n, 4, 4, 1), np.uint8) for n in (6, 10))
    labels = np.arange(len(labelled)) % CLASSES
    network = Linear(labelled[0].size)
    objective = phases(config, CLASSES, Devices(1))[phase].objective
    batch = Batch((Labelled(labelled, labels),) * 2, unlabelled, step, jax.random.key(0))
    outcome = objective.loss(network, batch, objective.initial_state(np.float32(0)))
    return outcome, network, labels


def cross_entropies(logits, labels):
    return -np.log(softmax(logits)[np.arange(len(labels)), labels])


def contrast(projections, labels, temperature, form="activematch"):
    z = projections / np.linalg.norm(projections, axis=1, keepdims=True)
    labels, losses = np.tile(labels, 2), []
    for anchor in range(len(z)):
        others = np.delete(np.arange(len(z)), anchor)
        shares = softmax(z[others] @ z[anchor] / temperature)[labels[others] == labels[anchor]]
        losses.append(
            -np.log(shares).mean() if form == "supcon" else -np.log(sum(shares)) / len(shares)
        )
    return np.mean(losses)


def test_supervised():
    outcome, network, labels = evaluate(resolved("supervised"))
    logits = network.outputs(network.seen[0])[:, :CLASSES]
    assert outcome.loss == pytest.approx(cross_entropies(logits, labels).mean(), rel=1e-5)


@pytest.mark.parametrize(("step", "weight"), [(0, 0), (25, 18.75), (500, 75)])
def test_mixmatch(step, weight):
    # Each image lights a pixel of its own, so a mixed image shows what went into it.
    images = (255 * np.eye(16, dtype=np.uint8)).reshape(16, 4, 4, 1)
    config = resolved("mixmatch", mixmatch__ramp_steps=100, **STILL)
    outcome, network, labels = evaluate(config, images[:6], images[6:], step)

    guesses = softmax(network.outputs(images[6:])[:, :CLASSES]) ** 2
    targets = np.concatenate([np.eye(CLASSES)[labels], guesses / guesses.sum(1, keepdims=True)])
    shares = network.seen[1].reshape(26, 16) / 255
    own = np.r_[0:16, 6:16]
    assert (shares[np.arange(26), own] >= 0.5).all()
    assert shares[:6, 6:].any()
    mixed, p = shares @ targets, softmax(network.outputs(network.seen[1])[:, :CLASSES])
    expected = -(mixed * np.log(p))[:6].sum(1).mean() + weight * np.mean((p - mixed)[6:] ** 2)
    assert outcome.loss == pytest.approx(expected, rel=1e-4)


def test_mixmatch_guesses_the_mean_over_its_views():
    outcome, network, _ = evaluate(resolved("mixmatch", mixmatch__views=3, augment__shift=0.3))
    views = softmax(network.outputs(network.seen[0])[:, :CLASSES]).reshape(3, 10, CLASSES)
    assert not np.allclose(views[0], views[1])
    np.testing.assert_allclose(outcome.guesses, views.mean(axis=0), rtol=1e-5)


def test_mixup_weights_are_folded_beta():
    weights = np.asarray(mixup_weights(jax.random.key(0), 5000, 0.75))
    assert stats.kstest(weights, lambda x: 2 * stats.beta.cdf(x, 0.75, 0.75) - 1).pvalue > 0.01


def fixmatch_parts(network, labels, joint=True):
    images = network.seen[0] if joint else np.concatenate(network.seen[1::-1])
    labelled, strong, weak = np.split(network.outputs(images)[:, :CLASSES], [6, 16])
    pseudo_losses = cross_entropies(strong, weak.argmax(axis=1))
    return cross_entropies(labelled, labels).mean(), pseudo_losses, softmax(weak), softmax(strong)


@pytest.mark.parametrize("joint", [True, False])
def test_fixmatch(joint):
    config = resolved("fixmatch", fixmatch__threshold=0.7, fixmatch__joint_batch=joint)
    outcome, network, labels = evaluate(config)
    labelled_loss, pseudo_losses, weak, _ = fixmatch_parts(network, labels, joint)
    trusted = weak.max(axis=1) >= 0.7
    assert 0 < trusted.sum() < 10
    assert outcome.loss == pytest.approx(labelled_loss + np.mean(trusted * pseudo_losses), rel=1e-5)


def test_freematch():
    config = resolved(
        "freematch", ema_decay=0.1, fixmatch__fairness_weight=0.5, fixmatch__joint_batch=True
    )
    outcome, network, labels = evaluate(config)
    labelled_loss, pseudo_losses, weak, strong = fixmatch_parts(network, labels)

    def histogram(p):
        return np.bincount(p.argmax(axis=1), minlength=CLASSES) / len(p)

    def normalised(p, counts):
        ratio = np.divide(p, counts, out=np.zeros(CLASSES), where=counts > 0)
        return ratio / ratio.sum()

    seen = (weak.max(axis=1).mean(), weak.mean(axis=0), histogram(weak))
    tau, p, h = (0.1 / CLASSES + 0.9 * value for value in seen)
    trusted = weak.max(axis=1) >= (tau * p / p.max())[weak.argmax(axis=1)]
    assert 0 < trusted.sum() < 10
    observed = normalised(strong[trusted].mean(axis=0), histogram(strong[trusted]))
    fairness = np.sum(normalised(p, h) * np.log(observed + 1e-12))
    expected = labelled_loss + np.mean(trusted * pseudo_losses) + 0.5 * fairness
    assert outcome.loss == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(np.hstack(outcome.state), np.hstack([tau, p, h]), rtol=1e-5)


@pytest.mark.parametrize("form", ["activematch", "supcon"])
def test_activematch_is_equation_6(form):
    config = resolved(
        "activematch", contrast__loss=form, contrast__weight=0.08, fixmatch__joint_batch=True
    )
    outcome, network, labels = evaluate(config)
    labelled_loss, pseudo_losses, weak, _ = fixmatch_parts(network, labels)
    expected = labelled_loss + np.mean((weak.max(axis=1) >= 0.95) * pseudo_losses)
    expected += 0.08 * contrast(network.outputs(network.seen[1]), labels, 0.07, form)
    assert outcome.loss == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("method", "weight"), [("simclr", 1), ("activematch", 0.1)])
def test_simclr_and_the_warmup_are_nt_xent(method, weight):
    outcome, network, _ = evaluate(resolved(method), phase=0)
    expected = contrast(network.outputs(network.seen[0]), np.arange(10), 0.07, "supcon")
    assert outcome.loss == pytest.approx(weight * expected, rel=1e-4)


def test_rotnet():
    outcome, network, _ = evaluate(resolved("rotnet"))
    turned = network.seen[0].reshape(4, 10, 4, 4)
    for turns in range(4):
        np.testing.assert_array_equal(turned[turns], np.rot90(turned[0], turns, axes=(1, 2)))
    expected = cross_entropies(network.outputs(network.seen[0]), np.repeat(range(4), 10)).mean()
    assert outcome.loss == pytest.approx(expected, rel=1e-5)


def test_byol():
    outcome, network, _ = evaluate(resolved("byol", steps=10_000), step=5000)
    z = network.outputs(network.seen[0])
    online, target = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (z + 1, z))
    distances = np.sum((online - np.concatenate([target[10:], target[:10]])) ** 2, axis=1)
    assert outcome.loss == pytest.approx(distances.mean(), rel=1e-4)
    assert outcome.state == pytest.approx(0.005, rel=1e-4)


@four_devices
@pytest.mark.parametrize("form", ["activematch", "supcon", "unlabelled"])
def test_contrast_has_one_value_and_gradient_on_one_device_and_four(form):
    rng = np.random.default_rng(0)
    pairs, labels = rng.normal(size=(2, 12, 5)).astype(np.float32), rng.integers(0, 3, 12)
    weights = rng.normal(size=(5, 4)).astype(np.float32)

    def on(devices):
        def loss(weights, pairs, labels):
            own = jax.vmap(devices.own)(pairs).reshape(-1, 5) @ weights
            own_labels = None if form == "unlabelled" else devices.own(labels)
            return contrastive_loss(own, own_labels, 0.2, devices, form)

        def both(weights, pairs, labels):
            return devices.mean(jax.value_and_grad(loss)(weights, pairs, labels))

        compiled = devices.compile(both, (False, False, False))
        return jax.device_get(compiled(weights, pairs, labels))

    (value, gradient), (shared_value, shared_gradient) = on(Devices(1)), on(Devices(4))
    groups = np.arange(12) if form == "unlabelled" else labels
    assert value == pytest.approx(contrast(pairs.reshape(-1, 5) @ weights, groups, 0.2, form), 1e-4)
    assert shared_value == pytest.approx(value, rel=1e-5)
    np.testing.assert_allclose(shared_gradient, gradient, atol=1e-5)
