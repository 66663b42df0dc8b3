"""Excel workbooks: the tables in one, and our questions with a picture on each row."""

import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from al_jax.errors import UserError
from al_jax.project.classes import SKIP
from al_jax.project.sheets import sheet_names, tables
from al_jax.project.sheets.sheet import Hints, refusal

SUFFIXES = (".xlsx", ".xlsm")
THUMBNAIL_SIDE = 160
CLASS_LIST = "Classes"
# Excel measures a row in points, and a column in digits.
POINTS_A_PIXEL, PIXELS_A_DIGIT = 0.75, 7
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, SyntaxError, TypeError, ValueError)


def read(path: Path, hints: Hints) -> list[tables.Table]:
    """A table for each worksheet that names images."""
    try:
        worksheets = _worksheets(path)
    except UserError:
        raise
    except DAMAGE as error:
        problem = f"it is damaged, has a password, or is no .xlsx file ({error})."
        raise refusal(str(path), [problem]) from None
    found, others = [], []
    for title, rows in worksheets.items():
        header = tables.find_header(rows[: tables.FIRST_ROWS], hints)
        if header is None:
            others += [title] if any(map(any, rows)) and title != CLASS_LIST else []
            continue
        # Unlike in a CSV file, a cell past the header is a note, and no sign of a slip.
        width = max(map(len, rows))
        header = header._replace(names=header.names + [""] * (width - len(header.names)))
        start = header.first_row
        numbered = ((f"{title}, row {n}", cells) for n, cells in enumerate(rows[start:], start + 1))
        found.append(tables.below(str(path), header, numbered))
    if not found:
        raise refusal(str(path), [tables.no_header(hints)])
    remarks = tuple(f"the worksheet {title!r} names no image, and is not used" for title in others)
    return [found[0]._replace(remarks=remarks), *found[1:]]


def questions(thumbnails: dict[str, bytes | None], classes: Sequence[str], name: str) -> bytes:
    """A row for each id. Its label can be picked from the `classes`, or typed."""
    import openpyxl
    from openpyxl.drawing.image import Image
    from openpyxl.worksheet.datavalidation import DataValidation

    book = openpyxl.Workbook()
    page, listing = book.active, book.create_sheet(CLASS_LIST)
    page.title, page.freeze_panes = "Labels", "A2"
    for column, width in zip(
        "ABCD", (THUMBNAIL_SIDE / PIXELS_A_DIGIT + 1, 24, 40, 28), strict=True
    ):
        page.column_dimensions[column].width = width
    _write_text(page, 1, ["picture", "label", "id", sheet_names.COLUMN])
    for row, (id, thumbnail) in enumerate(thumbnails.items(), 2):
        _write_text(page, row, ["", "", id, name])
        if thumbnail:
            picture = Image(io.BytesIO(thumbnail))
            scale = THUMBNAIL_SIDE / max(picture.width, picture.height)
            picture.width, picture.height = scale * picture.width, scale * picture.height
            page.add_image(picture, f"A{row}")
            page.row_dimensions[row].height = (THUMBNAIL_SIDE + 4) * POINTS_A_PIXEL

    for row, choice in enumerate([*classes, SKIP], 1):
        _write_text(listing, row, [choice])
    choices = DataValidation("list", formula1=f"{CLASS_LIST}!$A$1:$A${len(classes) + 1}")
    choices.add(f"B2:B{max(len(thumbnails), 1) + 1}")
    page.add_data_validation(choices)
    book.save(file := io.BytesIO())
    return file.getvalue()


def _write_text(page: Any, row: int, texts: Sequence[str]) -> None:
    """As text, which Excel neither runs nor reformats, and likewise whatever is typed there."""
    from openpyxl.styles import Alignment
    from openpyxl.utils.exceptions import IllegalCharacterError

    for column, text in enumerate(texts, 1):
        try:
            cell = page.cell(row, column, text or None)
        except IllegalCharacterError:
            raise UserError(f"A workbook cannot hold {text!r}. Write a .csv.") from None
        cell.data_type, cell.number_format = "s", "@"
        cell.alignment = Alignment(vertical="center")


def _worksheets(path: Path) -> dict[str, list[list[str]]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if not part.filename.startswith("xl/media/")]
        if sum(part.file_size for part in parts) > tables.MOST_BYTES:
            raise refusal(str(path), [tables.TOO_LARGE])
    room = tables.MOST_CELLS

    def rows(page: Any) -> Iterator[list[str]]:
        nonlocal room
        page.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
        for values in page.iter_rows(values_only=True):
            # An empty row takes the memory of several cells.
            if (room := room - max(len(values), 5)) < 0:
                raise refusal(str(path), [tables.TOO_LARGE])
            yield [_text(value) for value in values]

    # openpyxl warns of the styles and extensions that it does not know.
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        return {page.title: list(rows(page)) for page in book.worksheets}


def _text(value: Any) -> str:
    """As Excel would save it in a CSV file."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return f"{value:.15G}"
    return "" if value is None else str(value).removesuffix(" 00:00:00")
