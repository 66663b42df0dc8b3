import numpy as np
import pytest

from al_jax.project import audit


@pytest.mark.parametrize(
    ("accuracy", "size", "skipped"), [(0.6, 20, 0), (0.8, 40, 0), (0.97, 40, 0), (0.8, 100, 0.6)]
)
def test_the_interval_covers_the_truth_even_if_hard_images_are_skipped(accuracy, size, skipped):
    rng, covered = np.random.default_rng(0), []
    for trial in range(200):
        is_right = np.arange(500) < 500 * accuracy
        drawn = audit.order([f"{trial} {row}" for row in range(500)])[:size]
        answers = [
            "a" if right else "?" if rng.random() < skipped else "b" for right in is_right[drawn]
        ]
        low, high = audit.estimate(answers, ["a"] * size, ["a", "b"])["interval"]
        covered.append(low <= accuracy <= high)
    assert np.mean(covered) >= 0.93


def test_what_was_not_measured_gets_no_number():
    assert audit.estimate(["", "?"], ["a", "a"], ["a"])["accuracy"] is None
    found = audit.estimate(["a", "", "a", "", ""], list("aabbb"), ["a", "b"])
    assert (found["accuracy"], found["audited"], found["unanswered"]) == (0.5, 2, 1)
    assert found["recall"]["b"] == "not measured"
