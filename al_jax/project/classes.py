"""Class names as people type them."""

import collections
import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from al_jax.errors import UserError

# The answer for an image that is not to be asked about again, or learnt from.
SKIP = "?"
LONGEST_NAME = 200
# What spreadsheets take for a date or a time, such as 1-2, 3/4, 10:30 and MARCH1.
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
TAKEN_FOR_DATE = re.compile(rf"\d+([-/:]\d+){{1,2}}|{MONTH}[ -]?\d+|\d+[ -]?{MONTH}", re.IGNORECASE)
# What they make of one: a day's number, three numbers, or a number and a month in any language.
SAVED_AS_DATE = re.compile(
    r"[34]\d{4}|\d+([-/.:]\d+){2}.*|\d+[-. ]+[^\W\d]+.*|[^\W\d]+[-. ]+\d+|\d+[月월].*"
)


def tidy(typed: str) -> str:
    """The name as it is stored: "" if there is none, and SKIP for a skip."""
    name = " ".join(unicodedata.normalize("NFC", typed).replace("\u200b", "").split())
    if len(name) > LONGEST_NAME:
        raise UserError(f"A class name has at most {LONGEST_NAME} characters.")
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise UserError(f"The class name {name!r} holds a control character.")
    return SKIP if name.casefold() == "skip" else name


def named_ahead(typed: Iterable[str], known: Iterable[str]) -> list[str]:
    """Tidy names for a list of classes, in the letter case of any that are `known` already."""
    if isinstance(typed, str):
        raise UserError(f"Give the classes as a list of names, not as the text {typed!r}.")
    spelling = Spellings(known)
    names = [spelling(name) for each in typed if (name := tidy(str(each)))]
    if SKIP in names:
        raise UserError("“?” and “skip” pass over an image, and cannot be the name of a class.")
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise UserError(f"The class {repeated[0]!r} is named twice.")
    return names


def same(a: str, b: str) -> bool:
    return a.casefold() == b.casefold()


def same_number(a: str, b: str) -> bool:
    """Spreadsheets drop leading and trailing zeros, and some write decimal commas."""
    try:
        return float(a.replace(",", ".")) == float(b.replace(",", "."))
    except ValueError:
        return False


def may_be_same(saved: str, name: str) -> bool:
    """Whether `saved` is `name`, or what a spreadsheet may have made of it."""
    if same(saved, name):
        return True
    # An integer that is written plainly comes back as it is.
    if same_number(saved, name):
        return not re.fullmatch(r"0|[1-9]\d{0,10}", name)
    if not (TAKEN_FOR_DATE.fullmatch(name) and SAVED_AS_DATE.fullmatch(saved)):
        return False
    if re.sub(r"\d+", "", saved).casefold() == re.sub(r"\d+", "", name).casefold():
        return False  # Two names of one pattern, such as 2024-01-05 and 2024-02-05.
    numbers, its_numbers = ({int(n) % 100 for n in re.findall(r"\d+", t)} for t in (name, saved))
    return saved.isdigit() or bool(numbers & its_numbers)


def describe_new(labels: Sequence[str], known: Sequence[str]) -> list[str]:
    """A line for each new class among `labels`, which names any class that may have been meant."""
    spelling = Spellings(known)
    counts = collections.Counter(spelling(label) for label in labels if label != SKIP)
    by_letters = collections.defaultdict(list)
    for name in dict.fromkeys([*known, *counts]):
        by_letters[_letters(name)].append(name)
    lines = []
    for name in (name for name in counts if name not in known):
        line, parts = f"{name!r}, with {counts[name]} label(s)", re.split(r"[,;/|+&]| and ", name)
        near = difflib.get_close_matches(_letters(name), by_letters, n=2, cutoff=0.85)
        twins = [other for letters in near for other in by_letters[letters] if other != name]
        if len(parts) > 1 and any(_letters(part) in by_letters for part in parts):
            line += ". Are these several classes? An image has only one."
        elif twins:
            line += f". Is it the same as {twins[0]!r}?"
        lines.append(line)
    return lines


def _letters(name: str) -> str:
    """Without case, accents, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name.casefold())) or name


class Spellings:
    """Gives every name the letter case that its class had first."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._first = {name.casefold(): name for name in known}

    def __call__(self, name: str) -> str:
        return self._first.setdefault(name.casefold(), name)
