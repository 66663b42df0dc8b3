import jax
import numpy as np
import optax
import pytest
from helpers import assert_same, digit_images, four_devices, learner, on_cpu, resolved, softmax

from al_jax import parallel
from al_jax.augment import weak_view
from al_jax.config import Optimizer
from al_jax.learners.network import feed, inference
from al_jax.learners.network.learner import NetworkLearner
from al_jax.learners.network.optimizer import build_optimizer
from al_jax.learners.network.shuffle import batch_rows
from al_jax.learners.network.step import TrainStep
from al_jax.objectives import METHODS, PRETRAINING_METHODS

EVERYTHING = frozenset({"embeddings", "probabilities", "variances"})
# Adam would magnify rounding differences between devices.
GENTLE = {"optimizer__name": "sgd", "optimizer__learning_rate": 0.01}


def trained(made, steps):
    for _ in made.train(steps):
        pass
    return made.snapshot()


def score(made, needs=EVERYTHING, seed=0):
    return made.score(made.pool, needs, seed)


@pytest.mark.parametrize("method", METHODS | PRETRAINING_METHODS)
def test_objective_contract(method):
    """With fewer labels than the batch and classes without any, on one device and on four."""
    config = resolved(
        method,
        steps=4,
        query_every=2,
        unlabelled_ratio=2,
        augment__operations=1,
        fixmatch__threshold=0.15,
        **GENTLE,
    )
    one = learner(config)
    before, bursts = one.snapshot(), list(one.train(5))
    after = one.snapshot()
    assert sum(burst.steps for burst in bursts) == after["step"] == 5
    assert bursts[-1].metrics.keys() == {"loss", *one.phases[-1].objective.metrics}
    assert_same(*(jax.tree.map(lambda x: x.nbytes, state) for state in (before, after)))
    kernels = [s["variables"]["params"]["backbone"]["Dense_0"]["kernel"] for s in (before, after)]
    assert np.abs(kernels[1] - kernels[0]).max() > 1e-5
    assert bool(len(one.recent_guesses()[0])) == one.phases[-1].objective.makes_guesses
    if jax.device_count() >= 4:
        # Momentum magnifies a single ReLU that rounding tips over.
        four = trained(learner(config, devices=4), 5)
        assert_same(four | {"optimizer": None}, after | {"optimizer": None}, tolerance=2e-4)


def test_pseudo_labels_are_the_guesses_that_pass_the_threshold():
    settings = {"unlabelled_ratio": 2, "augment__operations": 1, "fixmatch__threshold": 0.15}
    made = learner(resolved("fixmatch", steps=4, query_every=2, **settings, **GENTLE))
    rates = [burst.metrics["pseudo_label_rate"] * burst.steps for burst in made.train(2)]
    rows, taught = made.pseudo_labels()
    assert 0 < np.mean(taught >= 0) == pytest.approx(sum(rates) / 2)
    guessed, probabilities = made.recent_guesses()
    expected = np.where(probabilities.max(axis=1) >= 0.15, probabilities.argmax(axis=1), -1)
    assert sorted(zip(rows, taught, strict=True)) == list(zip(guessed, expected, strict=True))

    older = made.snapshot()
    del older["pseudo_labels"]
    made.restore(older)
    assert (made.step, len(made.pseudo_labels()[0])) == (2, 0)


@four_devices
def test_a_convolutional_network_trains_and_scores_alike_on_four_devices():
    one, four = (learner(resolved("supervised", model="small", **GENTLE), n) for n in (1, 4))
    assert_same(trained(one, 3), trained(four, 3), tolerance=1e-4)
    assert_same(score(one), score(four), tolerance=1e-4)


@on_cpu
@pytest.mark.parametrize(("devices", "looped"), [(1, False), (4, False), (4, True)])
def test_streaming_gives_the_result_of_a_resident_pool(monkeypatch, devices, looped):
    monkeypatch.setattr(parallel, "on_accelerator", lambda: looped)
    expected = trained(learner(resolved("mixmatch"), devices), 10)
    monkeypatch.setattr(parallel, "resident_bytes", lambda: 100)
    monkeypatch.setattr(feed, "BLOCK_BYTES", 3 * 8 * 64 // devices)
    streamed = learner(resolved("mixmatch"), devices)
    assert_same(trained(streamed, 10), expected)
    assert isinstance(streamed._feed, feed.StreamedFeed)


@four_devices
def test_hundreds_of_quick_steps_on_four_devices_do_not_deadlock():
    assert trained(learner(resolved("supervised"), devices=4), 500)["step"] == 500


def test_many_steps_in_one_call_match_single_steps(monkeypatch):
    states = []
    for looped in (False, True):
        monkeypatch.setattr(parallel, "on_accelerator", lambda looped=looped: looped)
        made = learner(resolved("supervised", **GENTLE))
        made._burst_steps = 4
        states.append(trained(made, 7))
    assert_same(*states, tolerance=1e-4)


def test_the_bfloat16_step_lowers_for_gpus_and_tpus():
    config = resolved("activematch", model="small", precision="bfloat16", contrast__warmup=0)
    pool, _ = digit_images(100)
    made = NetworkLearner(config, pool, 10, 100, parallel.Devices(1))
    made.set_labels(np.arange(5), np.arange(5))
    variables = jax.eval_shape(made._initial_variables, 0)
    state = jax.eval_shape(made._initial_state, variables, np.zeros(3, np.uint32))
    step = TrainStep(made.network, made.phases[0].objective, made._optimizer, made._feed, 100)
    arguments = (state, np.zeros(len(step.metrics), np.float32), made._labelled, pool[:], 5)
    exported = jax.export.export(step.compile(looped=True), platforms=("cuda", "tpu"))(*arguments)
    convolutions = [line for line in exported.mlir_module().splitlines() if ".convolution" in line]
    assert convolutions
    assert not any("f32" in line for line in convolutions)


@four_devices
@pytest.mark.parametrize("resident_bytes", [2**30, 0])
def test_four_devices_train_with_no_hidden_transfers(resident_bytes, monkeypatch):
    monkeypatch.setattr(parallel, "resident_bytes", lambda: resident_bytes)
    made = learner(resolved("mixmatch"), devices=4)
    list(made.train(1))
    with jax.transfer_guard("disallow"):
        list(made.train(4))
    assert all(len(leaf.devices()) == 4 for leaf in jax.tree.leaves(made.state))


def test_new_labels_compile_nothing(caplog):
    made = learner(resolved("mixmatch"))
    trained(made, 2), score(made)
    with jax.log_compiles(), jax.transfer_guard_device_to_device("disallow"):
        for labels in (6, 17, 60):
            made.set_labels(np.arange(labels), np.arange(labels) % 10)
            trained(made, made.step + 2), score(made, seed=labels)
    assert "Compiling" not in caplog.text


def test_variances_are_equation_3_at_any_batch_size(monkeypatch):
    made = learner(resolved("supervised", augmentations=3), pool=10)
    trained(made, 3)
    found, variables = score(made, seed=5), made.state.evaluation_variables
    view = jax.jit(lambda key, image: weak_view(key, image, made.config.augment))
    for row, image in enumerate(made.pool[:]):
        keys = [jax.random.fold_in(jax.random.fold_in(jax.random.key(5), row), k) for k in range(3)]
        views = np.stack([image, *(view(key, image) for key in keys)])
        outputs = made.network.apply(variables, views, train=False)
        p = softmax(np.float64(outputs["logits"]))
        assert found["variances"][row] == pytest.approx(p.var(axis=0, ddof=1).sum(), rel=1e-2)
        np.testing.assert_allclose(found["probabilities"][row], p[0], atol=1e-3)
        np.testing.assert_allclose(found["embeddings"][row], outputs["features"][0], atol=5e-3)
    for name in ("CPU_PIXELS", "ACCELERATOR_PIXELS"):
        monkeypatch.setattr(inference, name, 3 * 4 * 64)
    assert_same(score(made, seed=5), found, tolerance=5e-3)


def test_evaluation_uses_the_moving_average():
    made = learner(resolved("supervised", ema_decay=0.75))
    first, second = trained(made, 1), trained(made, 2)
    expected = jax.tree.map(
        lambda old, new: 0.75 * old + 0.25 * new,
        first["averaged_params"],
        second["variables"]["params"],
    )
    assert_same(made.state.evaluation_variables["params"], expected, tolerance=1e-6)


def test_recent_guesses_cover_the_last_steps_and_no_others():
    made = learner(resolved("mixmatch", query_every=2))
    trained(made, 5)
    rows, probabilities = made.recent_guesses()
    last_two = batch_rows(made.snapshot()["seeds"][1], np.uint32([3, 4]), 8, np.uint32(100))
    np.testing.assert_array_equal(rows, np.sort(last_two.ravel()))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("count", [1, 2, 7, 64, 1000])
def test_every_epoch_is_a_fresh_permutation(count):
    arguments = (np.uint32(9), np.arange(count, dtype=np.uint32), 3, np.uint32(count))
    epochs = batch_rows(*arguments).reshape(3, count)
    np.testing.assert_array_equal(np.sort(epochs), [range(count)] * 3)
    assert count < 7 or len({tuple(epoch) for epoch in epochs}) == 3
    on_device = jax.jit(batch_rows, static_argnums=2)(*arguments)
    np.testing.assert_array_equal(on_device.reshape(3, count), epochs)


def test_all_orders_are_about_equally_likely():
    epochs = batch_rows(np.uint32(0), np.arange(24_000, dtype=np.uint32), 4, np.uint32(4))
    _, counts = np.unique(epochs, axis=0, return_counts=True)
    assert len(counts) == 24
    assert np.abs(counts - 1000).max() < 130


def test_adam_shrinks_kernels_by_the_decay_itself():
    optimizer = build_optimizer(Optimizer("adam", 0.002, 4e-5, "constant"), 10)
    params = {"kernel": np.ones((1, 1), np.float32), "bias": np.ones(1, np.float32)}
    updates, _ = optimizer.update(optax.tree.zeros_like(params), optimizer.init(params), params)
    assert (updates["kernel"].item(), updates["bias"].item()) == (pytest.approx(-4e-5), 0)


def test_a_schedule_that_ends_at_nothing_still_learns_later_labels():
    optimizer = build_optimizer(Optimizer("adam", 0.002, 0.0, "cosine"), 4)
    state = optimizer.init(params := np.zeros(1, np.float32))
    for _ in range(9):
        update, state = optimizer.update(params + 1, state, params)
    assert update.item() == pytest.approx(-0.0002, rel=1e-3)


def test_sgd_follows_fixmatchs_cosine_and_then_holds_it():
    optimizer = build_optimizer(Optimizer("sgd", 0.03, 0.0, "partial_cosine"), 4)
    params = np.zeros(1, np.float32)
    state, velocity = optimizer.init(params), 0
    for step in range(7):
        update, state = optimizer.update(params + 1, state, params)
        velocity = 0.9 * velocity + 1
        rate = 0.03 * np.cos(7 * np.pi * min(step, 4) / (16 * 4))
        assert update.item() == pytest.approx(-rate * (1 + 0.9 * velocity), rel=1e-5)
