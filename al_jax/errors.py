"""Endings that reach the user as a plain message and an exit status."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Something that the user can put right."""


class Interrupted(Exception):
    """A signal stopped the run, after its state was saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__("Stopped and saved. The same command resumes.")
        self.signal_number = signal_number


def unknown(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not among `known`, with the nearest one."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1, cutoff=0.6 if len(choices) < 20 else 0)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
    return UserError(f"Unknown {kind} {name!r}. {hint}")
