"""The forms that an image's id takes once other tools have had it."""

import contextlib
import re
import unicodedata
from collections.abc import Callable, Iterator
from urllib.parse import parse_qs, unquote, urlsplit

from al_jax.data.folder import IMAGE_SUFFIXES

# Label Studio puts eight hex digits before an upload's name, and Django seven characters after.
UPLOAD = re.compile(r".*?upload/(\d+/)?([0-9a-f]{8}-)?")
UPLOAD_SUFFIX = re.compile(r"_[A-Za-z0-9]{7}(?=\.\w+$)")
# Roboflow saves a.png as a_png.rf.HASH.jpg.
ROBOFLOW = re.compile(r"(_([A-Za-z]{3,4}))?\.rf\.\w+\.\w+$")
# What a spreadsheet shows for a long number or a date.
REFORMATTED = re.compile(
    r"\d([.,]\d+)?E\+?\d+|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}( [\d:]+)?"
    r"|\d\d?-[A-Z][a-z]{2}|[A-Z][a-z]{2}-\d\d"
)


def plain(path: str) -> str:
    """macOS stores accents apart from their letters, and Windows turns the slashes."""
    return unicodedata.normalize("NFC", path.strip().replace("\\", "/")).removeprefix("./")


def has_suffix(path: str) -> bool:
    return path[path.rfind(".") :].lower() in IMAGE_SUFFIXES


def stem(path: str) -> str:
    return path[: path.rfind(".")] if has_suffix(path) else path


def loose(path: str) -> str:
    """Without the letter case and the punctuation that servers change in a file's name."""
    return re.sub(r"[^\w./-]", "", plain(path).replace(" ", "_")).casefold()


def loose_stem(path: str) -> str:
    return loose(stem(path))


def originals(typed: str) -> Iterator[str]:
    """The paths that `typed` may stand for, the likeliest first."""
    yield (path := plain(typed))
    with contextlib.suppress(ValueError):
        address = urlsplit(path)
        # Label Studio's local files have their path in the query.
        is_local = address.path.endswith("/local-files/") and "d" in parse_qs(address.query)
        yield (path := unquote(path.partition("?d=")[2] if is_local else address.path))
    if upload := UPLOAD.match(path):
        yield (path := path[upload.end() :])
        yield UPLOAD_SUFFIX.sub("", path)
    if renamed := ROBOFLOW.search(path):
        name = path[: renamed.start()].rpartition("/")[2]
        yield f"{name}.{renamed[2]}"
        yield name + (renamed[1] or "")


def sharing_a_tail(path: str, ids: list[str], form: Callable[[str], str]) -> list[str]:
    """Of `ids` in that `form`: the longest that `path` ends with, or else all that end so."""
    forms = {id: f"/{form(id)}" for id in ids}
    if inside := [id for id in ids if f"/{path}".endswith(forms[id])]:
        longest = max(len(forms[id]) for id in inside)
        return [id for id in inside if len(forms[id]) == longest]
    return [id for id in ids if forms[id].endswith(f"/{path}")]


def garbled(name: str) -> str:
    """What a name keeps when its letters outside ASCII are read or saved in another encoding."""
    return re.sub(r"([^\0-\x7f]|\?)+", "?", name)


def as_number(text: str) -> str:
    """The number that a spreadsheet would take the text for, or ""."""
    return repr(float(text.replace(",", "."))) if re.fullmatch(r"\d+([.,]\d+)?", text) else ""
