"""What a run has done so far. It is saved with every checkpoint."""

import dataclasses
import statistics
from typing import Any

from al_jax.engine.plan import Round


@dataclasses.dataclass
class History:
    selected: list[int] = dataclasses.field(default_factory=list)  # Pool rows, in the order picked.
    # The step and the grades of each evaluation in the round under way.
    evaluations: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    rounds: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # As in results.json.

    def add_evaluation(self, step: int, grades: dict[str, Any]) -> None:
        # Only the last evaluation's accuracy by class is reported.
        for earlier in self.evaluations[-1:]:
            del earlier["class_accuracy"]
        self.evaluations.append({"step": step, **grades})

    def has_evaluated(self, step: int) -> bool:
        return bool(self.evaluations) and self.evaluations[-1]["step"] >= step

    def close_round(self, current: Round, ids: list[Any], window: int) -> None:
        """`ids` are those of all the selected rows."""
        last = self.evaluations[-1]
        # In a shortened round the last `window` evaluations would reach back to its first steps.
        halfway = (current.start + current.end) / 2
        late = [entry["accuracy"] for entry in self.evaluations[:-1] if entry["step"] > halfway]
        late.append(last["accuracy"])
        self.rounds.append(
            {
                "round": len(self.rounds),
                "labels": len(ids),
                "accuracy": last["accuracy"],
                "median_accuracy": statistics.median(late[-window:]),
                "mean_accuracy": statistics.fmean(late[-window:]),
                "best_accuracy": max(entry["accuracy"] for entry in self.evaluations),
                "step": current.end,
                "selected": ids[self.rounds[-1]["labels"] if self.rounds else 0 :],
                "class_accuracy": last["class_accuracy"],
                "evaluations": [[entry["step"], entry["accuracy"]] for entry in self.evaluations],
                "pseudo_labels": [
                    [entry["step"], entry["pseudo_label_rate"], entry["pseudo_label_accuracy"]]
                    for entry in self.evaluations
                    if "pseudo_label_rate" in entry
                ],
            }
        )
        self.evaluations = []
