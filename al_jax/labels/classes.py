"""Class names as people type them."""

import unicodedata
from collections.abc import Iterable

from al_jax.errors import UserError

# The answer for an image that is not to be asked about again, or learnt from.
SKIP = "?"
LONGEST_NAME = 200


def tidy(typed: str) -> str:
    """The name as it is stored: "" if there is none, and SKIP for a skip."""
    name = " ".join(unicodedata.normalize("NFC", typed).replace("\u200b", "").split())
    if len(name) > LONGEST_NAME:
        raise UserError(f"A class name has at most {LONGEST_NAME} characters.")
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise UserError(f"The class name {name!r} holds a control character.")
    return SKIP if name.casefold() == "skip" else name


def same(a: str, b: str) -> bool:
    return a.casefold() == b.casefold()


class Spellings:
    """Gives every name the letter case that its class had first."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._first = {name.casefold(): name for name in known}

    def __call__(self, name: str) -> str:
        return self._first.setdefault(name.casefold(), name)
