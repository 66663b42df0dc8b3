"""What an experiment's work directory remembers of how it was started."""

import copy
import dataclasses
import json
import logging
from typing import Any

from al_jax import parallel
from al_jax.config import Config, flatten, update, validate
from al_jax.data.pixels import PixelFormat
from al_jax.engine.contents import WEIGHTS, content_names
from al_jax.engine.workdir import Workdir, manifest_json
from al_jax.errors import UserError
from al_jax.learners import learner_type
from al_jax.utils.files import content_key

log = logging.getLogger(__name__)
# Settings that format 1 lacked, with the values in effect then. While a recipe has these values,
# it keeps the name that it had.
LATER_SETTINGS = {
    "data.exclude": (),
    "data.channels": (),
    "graph.neighbours": 10,
    "graph.size": 20_000,
    "graph.views": False,
    "text.model": "siglip2_base",
    "text.weights": "",
    "optimizer.backbone_rate": 1.0,
    "pretrain.optimizer.backbone_rate": 1.0,
    "pretrain.warm_start": False,
    "balance.batches": False,
    "balance.alignment": 0.0,
}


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

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Manifest":
        fields = {name: value for name, value in stored.items() if name != "format"}
        fields["config"] = update(Config(), LATER_SETTINGS | stored["config"])
        fields["pixel_format"] = PixelFormat.from_json(
            {"deep_colour": False} | stored["pixel_format"]
        )
        manifest = cls(**fields)
        validate(manifest.config)
        kinds = {"data_fingerprint": str, "classes": list, "planned_steps": int, "contents": dict}
        for name, kind in kinds.items():
            if not isinstance(getattr(manifest, name), kind):
                raise TypeError(f"{name} is no {kind.__name__}")
        if not (manifest.classes and stored["config"]):
            raise ValueError("it names no classes or no settings")
        return manifest

    def summary(self) -> dict[str, Any]:
        """Runs with one recipe differ only in their seed."""
        recipe = flatten(self.config) | self.contents
        recipe |= {"seed": None, "data.source": self.data_fingerprint, "data.exclude": ()}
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
        before, now = flatten(self.config), flatten(self._with_unused_as_stored(config))
        # Whether the images are the same is told by their fingerprint.
        now |= {name: before[name] for name in ("data.source", "data.exclude")}
        if tuple(config.budgets[: len(self.config.budgets)]) == self.config.budgets:
            now["budgets"] = before["budgets"]
        if any(now[name] != before[name] for name in WEIGHTS):
            moved = self.contents.items() & content_names(config).items()
            now |= {name: before[name] for name, _ in moved if name in WEIGHTS}
        return [
            f"{name}={before.get(name)}, not {now.get(name)}"
            for name in now | before
            if now.get(name) != before.get(name)
        ]

    def continued_with(self, config: Config) -> "Manifest":
        """For a later call on this run. Refuses other weights under the same name.

        A plug-in may have been edited, perhaps to mend what stopped the run. Both versions are
        then recorded, so that the run is averaged with none that had only one of them.
        """
        config, contents = self._with_unused_as_stored(config), dict(self.contents)
        for name, now in content_names(config).items():
            if contents.get(name, now).rpartition(" then ")[2] == now:
                continue
            value = flatten(config)[name]
            if name in WEIGHTS:
                raise UserError(f"{value} no longer holds the weights that this run started with.")
            log.warning("The code of %s has changed since this run started.", value)
            contents[name] += f" then {now}"
        return dataclasses.replace(self, config=config, contents=contents)

    def _with_unused_as_stored(self, config: Config) -> Config:
        stored, unused = (
            flatten(self.config),
            learner_type(self.config).unused_settings(self.config),
        )
        return update(copy.deepcopy(config), {name: stored[name] for name in unused})


def read_manifest(workdir: Workdir) -> Manifest | None:
    """None if no run has started here, and one may."""
    if workdir.project_manifest.exists():
        raise UserError(f"{workdir.path} holds a person's labels. Use another work directory.")
    manifest = workdir.read_manifest(workdir.run_manifest, Manifest.from_json)
    for owned in (workdir.results, workdir.checkpoints, workdir.pretraining, workdir.rounds):
        if manifest is None and owned.exists():
            raise UserError(f"{owned} exists with no run.json. Use a new work directory.")
    return manifest


def shared_manifest(workdir: Workdir) -> Manifest | None:
    """As the leader reads it, since the other hosts of a job may not see the work directory."""

    def as_json() -> str:
        manifest = read_manifest(workdir)
        return json.dumps(manifest_json(manifest) if manifest else None)

    stored = json.loads(parallel.from_leader(as_json))
    return Manifest.from_json(stored) if stored else None
