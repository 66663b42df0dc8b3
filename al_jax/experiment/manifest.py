"""What an experiment's work directory remembers of how it was started."""

import dataclasses
import logging
from typing import Any

from al_jax.config import Config, flatten, update, validate
from al_jax.data.pixels import PixelFormat
from al_jax.errors import UserError
from al_jax.experiment.contents import WEIGHTS, content_names
from al_jax.files import content_key

log = logging.getLogger(__name__)
# Of a work directory of either kind.
FORMAT = 3
# Settings that format 1 lacked, with the values in effect then. While a recipe has these values,
# it keeps the name that it had.
LATER_SETTINGS = {
    "graph.neighbours": 10,
    "graph.size": 20_000,
    "optimizer.backbone_rate": 1.0,
    "pretrain.optimizer.backbone_rate": 1.0,
    "pretrain.warm_start": False,
    "balance.batches": False,
    "balance.alignment": 0.0,
}


def as_json(record: Any) -> dict[str, Any]:
    """The stored form of a dataclass that has a `config` and a `pixel_format`."""
    changed = {"config": flatten(record.config), "pixel_format": record.pixel_format._asdict()}
    return {"format": FORMAT, **vars(record), **changed}


@dataclasses.dataclass(frozen=True)
class Manifest:
    """A field's default stands for a run that was started before the field was kept."""

    config: Config  # Resolved.
    data_fingerprint: str
    classes: list[str]
    pixel_format: PixelFormat
    planned_steps: int  # The length of the schedule; budgets appended later leave it alone.
    takes_images: bool = True  # False if the data held embeddings.
    precision: str | None = None  # What the setting meant on the devices where it started.
    split_version: int = 1
    source_fingerprint: str | None = None
    test_images: int | None = None
    contents: dict[str, str] = dataclasses.field(default_factory=dict)  # Of `content_names`.

    def to_json(self) -> dict[str, Any]:
        return as_json(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        fields = {name: value for name, value in stored.items() if name != "format"}
        fields["config"] = update(Config(), LATER_SETTINGS | stored["config"])
        fields["pixel_format"] = PixelFormat(**{"deep_colour": False} | stored["pixel_format"])
        found = cls(**fields)
        validate(found.config)
        kinds = {"data_fingerprint": str, "classes": list, "planned_steps": int, "contents": dict}
        for name, kind in kinds.items():
            if not isinstance(getattr(found, name), kind):
                raise TypeError(f"{name} is no {kind.__name__}")
        if not (found.classes and stored["config"]):
            raise ValueError("it names no classes or no settings")
        return found

    def summary(self) -> dict[str, Any]:
        """Runs with one recipe differ only in their seed."""
        recipe = flatten(self.config) | self.contents
        recipe |= {"seed": None, "data.source": self.data_fingerprint}
        for name, earlier in LATER_SETTINGS.items():
            if recipe[name] == earlier:
                del recipe[name]
        return {"recipe": content_key(recipe, self.planned_steps), "seed": self.config.seed}

    def require_same_data(self, source: str, fingerprint: str) -> None:
        if fingerprint != self.data_fingerprint:
            before = self.config.data.source
            other = "has changed" if source == before else f"is not what {source} holds"
            raise UserError(f"The data that this run was started with, {before}, {other}.")

    def settings_that_differ(self, config: Config) -> list[str]:
        """The data and weights may have moved, and budgets have been appended. All else stays."""
        before, now = flatten(self.config), flatten(config)
        now["data.source"] = before["data.source"]
        if tuple(config.budgets[: len(self.config.budgets)]) == self.config.budgets:
            now["budgets"] = before["budgets"]
        if any(now[name] != before[name] for name in WEIGHTS):
            moved = self.contents.items() & content_names(config).items()
            now |= {name: before[name] for name, _ in moved if name in WEIGHTS}
        return [f"{key}={before[key]}, not {now[key]}" for key in now if now[key] != before[key]]

    def continued_with(self, config: Config) -> "Manifest":
        """For a later call on this run. Refuses other weights under the same name.

        A plug-in may have been edited, perhaps to mend what stopped the run. Both versions are
        then recorded, so that the run is averaged with none that had only one of them.
        """
        contents = dict(self.contents)
        for name, now in content_names(config).items():
            if contents.get(name, now).rpartition(" then ")[2] == now:
                continue
            value = flatten(config)[name]
            if name in WEIGHTS:
                raise UserError(f"{value} no longer holds the weights that this run started with.")
            log.warning("The code of %s has changed since this run started.", value)
            contents[name] += f" then {now}"
        return dataclasses.replace(self, config=config, contents=contents)
