"""Accuracy from a uniformly random sample, which labels that a strategy chose cannot give."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from al_jax.project.classes import SKIP

CONFIDENCE = 0.95


def order(images: Sequence[str]) -> np.ndarray:
    """A random order in which images keep their relative places as others come and go."""
    ranks = [hashlib.sha256(f"audit {image}".encode()).digest()[:8] for image in images]
    return np.argsort(np.frombuffer(b"".join(ranks), ">u8"), kind="stable")


def estimate(
    answers: Sequence[str], predictions: Sequence[str], classes: Sequence[str]
) -> dict[str, Any]:
    """From the answer, if any, and the prediction for each image in the audit's order.

    The sample ends at the last answer. An image inside it that was skipped, left blank or added
    since may be a hard one, so the interval allows for it being right and for it being wrong.
    """
    drawn = max((place + 1 for place, answer in enumerate(answers) if answer), default=0)
    pairs = [
        (a, g) for a, g in zip(answers[:drawn], predictions, strict=False) if a not in ("", SKIP)
    ]
    recall = {
        name: _share([predicted == name for answer, predicted in pairs if answer == name], 0)
        for name in classes
    }
    overall = _share([answer == predicted for answer, predicted in pairs], drawn - len(pairs))
    return {
        "accuracy": overall and overall["value"],
        "interval": overall and overall["interval"],
        "audited": len(pairs),
        "unanswered": drawn - len(pairs),
        "recall": {name: share or "not measured" for name, share in recall.items()},
    }


def sentence(result: dict[str, Any]) -> str:
    if result["accuracy"] is None:
        return "Accuracy is not measured. To measure it, answer a batch from `select --audit`."
    low, high = result["interval"]
    unanswered = result["unanswered"]
    gaps = f" {unanswered} unanswered audit image(s) widen it." if unanswered else ""
    return (
        f"Accuracy is about {result['accuracy']:.0%}: {low:.0%} to {high:.0%} with "
        f"{CONFIDENCE:.0%} confidence, from {result['audited']} audit label(s).{gaps}"
    )


def _share(hits: list[bool], unknown: int) -> dict[str, Any] | None:
    """With Clopper and Pearson's interval, which never covers less than it says."""
    if not hits:
        return None
    right, wrong, tail = sum(hits), len(hits) - sum(hits), (1 - CONFIDENCE) / 2
    low = special.betaincinv(right, wrong + unknown + 1, tail) if right else 0
    high = special.betaincinv(right + unknown + 1, wrong, 1 - tail) if wrong else 1
    return {"value": right / len(hits), "interval": [float(low), float(high)], "images": len(hits)}
