"""Where a project's labels stand, as the result of its log of actions.

The log names a file by its `file_hash`, a hash of its bytes. Everything here is by `image`, which
is the hash of the first file that was seen with those pixels.
"""

import collections
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from al_jax.project.classes import SKIP

# The origins of actions that come from no sheet.
PAGE, RENAME, UNDO = "page", "rename", "undo"


class Answer(NamedTuple):
    file_hash: str
    id: str  # At the time of the answer.
    label: str  # A class, SKIP, or "" to withdraw the answer.
    audit: bool = False
    time: float = 0  # When the person gave it, in seconds since 1970.


class Action(NamedTuple):
    """Answers that were stored together."""

    number: int
    origin: str  # PAGE, RENAME, UNDO or the path of a sheet.
    answers: list[Answer]
    tab: str | None = None  # Of the page, if it came from there.
    undoes: int | None = None


class Undoable(NamedTuple):
    action: Action
    before: list[Answer | None]  # What each of its answers replaced.


@dataclasses.dataclass
class Labels:
    """A store hands out a new one whenever something has changed, and leaves the old as it is."""

    version: tuple[int, int, int] = (0, 0, 0)  # The last answer, question sheet and link.
    aliases: dict[str, str] = dataclasses.field(default_factory=dict)  # Image, by other contents.
    edited_from: dict[str, str] = dataclasses.field(default_factory=dict)  # By the later image.
    answers: dict[str, Answer] = dataclasses.field(default_factory=dict)  # The oldest first.
    named: list[str] = dataclasses.field(default_factory=list)  # Classes that need no label.
    # Each class keeps its place, and so its key on the page, for as long as it exists.
    slots: list[str | None] = dataclasses.field(default_factory=list)
    reserved: set[str] = dataclasses.field(default_factory=set)  # For the audit, by a sheet.
    asked: set[str] = dataclasses.field(default_factory=set)  # In a sheet of queries.
    confirmed: set[str] = dataclasses.field(default_factory=set)  # Answered alike twice.
    undoable: dict[int, Undoable] = dataclasses.field(default_factory=dict)  # The oldest first.
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    _renamed: dict[str, str] = dataclasses.field(default_factory=dict)  # By casefolded old name.
    _former_slots: dict[str, int] = dataclasses.field(default_factory=dict)

    @property
    def classes(self) -> list[str]:
        return [name for name in self.slots if name is not None]

    @property
    def audit(self) -> set[str]:
        """The images whose answers only ever measure."""
        return self.reserved | {image for image, answer in self.answers.items() if answer.audit}

    def image(self, file_hash: str) -> str:
        return self.aliases.get(file_hash, file_hash)

    def label(self, file_hash: str) -> str:
        answer = self.answers.get(self.image(file_hash))
        return answer.label if answer else ""

    def earlier_versions(self, image: str) -> list[str]:
        """What the image's file held before each edit of its pixels, the latest first."""
        found: list[str] = []
        while image in self.edited_from and len(found) < len(self.edited_from):
            found.append(image := self.image(self.edited_from[image]))
        return found

    def current_name(self, name: str) -> str:
        """What a class is called now, if it has been renamed and no class has its old name."""
        if name.casefold() not in self._renamed:
            return name
        present, current = {each.casefold() for each in self.classes}, name
        for _ in self._renamed:
            if current.casefold() not in present:
                current = self._renamed.get(current.casefold(), current)
        return current if current.casefold() in present else name

    def reversal(self, number: int) -> list[Answer]:
        """The answers that undo an action, for the images whose label has not changed since."""
        action, before = self.undoable[number]
        return [
            earlier or answer._replace(label="")
            for answer, earlier in zip(action.answers, before, strict=True)
            if self.label(answer.file_hash) == answer.label
        ]

    def copy(self) -> "Labels":
        parts = {name: value for name, value in vars(self).items() if name != "version"}
        return Labels(self.version, **{name: value.copy() for name, value in parts.items()})

    def apply(self, action: Action) -> None:
        before = [self._replace(answer, action.origin) for answer in action.answers]
        undone = self.undoable.pop(action.undoes, None) if action.undoes else None
        if action.origin == RENAME or (undone and undone.action.origin == RENAME):
            for answer, earlier in zip(action.answers, before, strict=True):
                if earlier:
                    self._renamed[earlier.label.casefold()] = answer.label
                    self._rename_named(earlier.label, answer.label)
        if action.tab is not None and action.undoes is None:
            self.undoable[action.number] = Undoable(action, before)
        self._assign_slots(action, before)

    def _rename_named(self, old: str, new: str) -> None:
        if old in self.named and not self.counts[old]:
            self.named = list(dict.fromkeys(new if name == old else name for name in self.named))

    def _replace(self, answer: Answer, origin: str) -> Answer | None:
        image = self.image(answer.file_hash)
        if before := self.answers.pop(image, None):
            self.counts[before.label] -= 1
        if answer.label:
            self.answers[image] = answer._replace(
                audit=answer.audit or bool(before and before.audit)
            )
            self.counts[answer.label] += 1
        if origin == PAGE and before and before.label == answer.label:
            self.confirmed.add(image)
        elif origin != RENAME:
            self.confirmed.discard(image)
        return before

    def _assign_slots(self, action: Action, before: Sequence[Answer | None]) -> None:
        for slot, name in enumerate(self.slots):
            if name is not None and not self.counts[name] and name not in self.named:
                self.slots[slot], self._former_slots[name] = None, slot
        for answer, earlier in zip(action.answers, before, strict=True):
            name = answer.label
            if name in ("", SKIP) or not self.counts[name] or name in self.slots:
                continue
            # A renamed class keeps its slot, and one that comes back gets the one that it had.
            heir_to = earlier.label if earlier and action.origin == RENAME else name
            free = [slot for slot, taken in enumerate([*self.slots, None]) if taken is None]
            slot = (
                self._former_slots[heir_to] if self._former_slots.get(heir_to) in free else free[0]
            )
            self.slots[slot : slot + 1] = [name]
