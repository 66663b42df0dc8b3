"""The name that each of our sheets has in its `sheet` column, as in `audit-3f9a2c1b-7d4e05aa`.

The middle part finds the sheet's record. The last is a checksum of the file, which shows that no
one has written in it, even to a work directory that has no such record.
"""

import hashlib
import re
from collections.abc import Callable

COLUMN = "sheet"
PATTERN = r"(queries|audit|predictions|set_aside)-[0-9a-f]{8}-[0-9a-f]{8}"
NO_CHECKSUM = "0" * 8


def named(kind: str, key: str, render: Callable[[str], bytes]) -> tuple[str, bytes]:
    """A sheet's name and its file, which `render` makes from a name. `key` is in hex digits."""
    blank = f"{kind}-{key[:8]}-{NO_CHECKSUM}"
    content = render(blank)
    if blank.encode() not in content:
        return blank, content  # A workbook is compressed, and has to be read to be known.
    name = blank.removesuffix(NO_CHECKSUM) + _checksum(content)
    return name, content.replace(blank.encode(), name.encode())


def is_as_written(content: bytes) -> bool:
    if not (found := re.search(PATTERN.encode(), content)):
        return False
    start, _, checksum = found[0].decode().rpartition("-")
    return _checksum(content.replace(found[0], f"{start}-{NO_CHECKSUM}".encode())) == checksum


def read(cell: str) -> str:
    """The name in a cell, or "" if it holds anything else."""
    return cell.strip() if re.fullmatch(PATTERN, cell.strip()) else ""


def kind_of(name: str) -> str:
    return name.partition("-")[0]


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
