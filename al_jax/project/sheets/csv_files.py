"""Label sheets as spreadsheets and people save them, and the CSV files that we write."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from al_jax.project.sheets import sheet_names, tables
from al_jax.project.sheets.sheet import Hints, refusal

DELIMITERS = ",;\t"
UNCLOSED = "A cell starts with a quotation mark, and does not end with one. Remove or close it."
# What a spreadsheet would run, and so gets an apostrophe before it. A negative number is safe.
FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)'*(\s*[=+\-@]|[\t\r])")


def escape(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell


def write(header: Sequence[str], rows: Iterable[Sequence[Any]], for_excel: bool = True) -> bytes:
    lines = io.StringIO()
    plain, quoted = csv.writer(lines), csv.writer(lines, quoting=csv.QUOTE_ALL)
    for row in itertools.chain([header], rows):
        cells = [escape(str(cell)) for cell in row]
        # Where the list separator is a semicolon, a spreadsheet would start a cell after one.
        (quoted if any(";" in cell or "\t" in cell for cell in cells) else plain).writerow(cells)
    # Excel takes a file for UTF-8 only by this mark, which ASCII does not need.
    text = lines.getvalue()
    return text.encode("utf-8-sig" if for_excel and not text.isascii() else "utf-8")


def table(path: str, text: str, hints: Hints) -> tables.Table:
    # A cell may hold a whole image, and the limit is the process's.
    limit = csv.field_size_limit(2**30)
    try:
        lines = io.StringIO(text, newline="").readlines()
        headers = {}
        for delimiter in DELIMITERS:
            first = [_cells(line, delimiter) for line in lines[: tables.FIRST_ROWS]]
            if any(len(cells) > tables.MOST_COLUMNS for cells in first):
                raise refusal(path, [tables.TOO_LARGE])
            if header := tables.find_header(first, hints):
                headers[delimiter] = header
        if not headers:
            raise refusal(path, [tables.no_header(hints)])
        delimiter = max(headers, key=lambda each: headers[each].certainty)
        header = headers[delimiter]
        return tables.below(path, header, _rows(path, lines, header.first_row, delimiter))
    finally:
        csv.field_size_limit(limit)


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return list(map(unescape, cells))


def _rows(path: str, lines: list[str], start: int, delimiter: str) -> Iterator[tables.Cells]:
    reader = csv.reader(lines[start:], delimiter=delimiter, strict=True)
    while True:
        before = reader.line_num
        place = f"line {start + before + 1}"
        try:
            cells = next(reader, None)
        except csv.Error:
            raise refusal(path, [f"{place}: {UNCLOSED}"]) from None
        if cells is None:
            return
        if reader.line_num > before + 1 and _swallows_rows(cells):
            raise refusal(path, [f"{place}: {UNCLOSED}"])
        yield place, list(map(unescape, cells))


def _swallows_rows(cells: list[str]) -> bool:
    """Whether a cell of several lines holds rows of ours, as it does between two stray quotes."""
    return any("\n" in cell and re.search(sheet_names.PATTERN, cell) for cell in cells)
