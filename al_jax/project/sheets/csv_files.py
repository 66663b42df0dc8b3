"""Label sheets as spreadsheets and people save them, and the CSV files that we write."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from al_jax.errors import UserError
from al_jax.project import classes
from al_jax.project.sheets import sheet_names
from al_jax.project.sheets.sheet import Row, Sheet, refusal

# In order of preference. Label Studio's own `id` is that of its task.
ID_COLUMNS = ("sample_id", "id", "filename", "file", "path", "image")
LABEL_COLUMNS = ("label", "class", "choice")
TITLE_ROWS = 50
UNCLOSED = "A cell starts with a quotation mark, and does not end with one. Remove or close it."
# What a spreadsheet would run, and so gets an apostrophe before it. A negative number is safe.
FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)'*(\s*[=+\-@]|[\t\r])")


class CsvTable(NamedTuple):
    columns: list[str]  # In lower case.
    records: list[tuple[str, dict[str, str]]]  # Each with its line.


def escape(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell[1:]) else cell


def write(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    lines = io.StringIO()
    plain, quoted = csv.writer(lines), csv.writer(lines, quoting=csv.QUOTE_ALL)
    for row in itertools.chain([header], rows):
        cells = [escape(str(cell)) for cell in row]
        # Where the list separator is a semicolon, a spreadsheet would start a cell after one.
        (quoted if any(";" in cell or "\t" in cell for cell in cells) else plain).writerow(cells)
    return lines.getvalue().encode()


def table(path: str, text: str) -> CsvTable:
    """The rows below the first line that names an id and a label column."""
    # A cell may hold a whole image, and the limit is the process's.
    limit = csv.field_size_limit(2**30)
    try:
        return _table(path, text)
    finally:
        csv.field_size_limit(limit)


def _table(path: str, text: str) -> CsvTable:
    lines = io.StringIO(text, newline="").readlines()
    for start, delimiter in itertools.product(range(min(TITLE_ROWS, len(lines))), ",;\t"):
        columns = _names(
            next(csv.reader([lines[start]], delimiter=delimiter, skipinitialspace=True), [])
        )
        if {*ID_COLUMNS} & {*columns} and {*LABEL_COLUMNS, "annotation_id"} & {*columns}:
            break
    else:
        raise refusal(path, ["it has no header row with the columns id and label."])
    if twice := [name for name in (*ID_COLUMNS, *LABEL_COLUMNS) if columns.count(name) > 1]:
        raise refusal(path, [f"line {start + 1}: two columns are named {twice[0]}."])

    # A column with no name, or with another's, may still hold answers.
    keys = [n if n and columns.count(n) == 1 else f"number {k}" for k, n in enumerate(columns, 1)]
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, strict=True)
    records: list[tuple[str, dict[str, str]]] = []
    line = start + 2
    while True:
        try:
            cells = next(reader, None)
        except csv.Error:
            raise refusal(path, [f"line {line}: {UNCLOSED}"]) from None
        if cells is None:
            return CsvTable(keys, records)
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise refusal(path, [f"line {line} has more cells than the header. Quote the text."])
        if reader.line_num > line - start - 1 and _swallows_rows(cells):
            raise refusal(path, [f"line {line}: {UNCLOSED}"])
        if any(cell.strip() for cell in cells) and _names(cells) != columns:
            records.append((f"line {line}", dict(zip(keys, cells, strict=False))))
        line = start + 2 + reader.line_num


def read(path: str, found: CsvTable) -> Sheet:
    id_column = next(name for name in ID_COLUMNS if name in found.columns)
    label_column = next(name for name in LABEL_COLUMNS if name in found.columns)
    others = [
        n
        for n in found.columns
        if n not in (id_column, label_column, "confidence", "source", "typicality")
    ]
    rows, problems = [], []
    for place, record in found.records:
        typed = record.get(label_column, "").strip()
        try:
            if "\n" in typed or "\r" in typed:
                raise UserError(UNCLOSED)
            label = classes.tidy(unescape(typed))
        except UserError as error:
            problems.append(f"{place}: {error}")
            continue
        sheet_name = sheet_names.read(record.get(sheet_names.COLUMN, ""))
        filled = [n for n in others if record.get(n, "").strip() not in ("", sheet_name)]
        rows.append(
            Row(
                place,
                unescape(record.get(id_column, "")),
                label,
                confidence=record.get("confidence", "").strip(),
                source=record.get("source", "").strip().lower(),
                sheet_name=sheet_name,
                other_text=f"the column {filled[0]}" if filled else "",
            )
        )
    if problems:
        raise refusal(path, problems)
    return Sheet(path, rows)


def _swallows_rows(cells: list[str]) -> bool:
    """Whether a cell of several lines holds rows of ours, as it does between two stray quotes."""
    return any("\n" in cell and re.search(sheet_names.PATTERN, cell) for cell in cells)


def _names(cells: list[str]) -> list[str]:
    return [cell.replace("\ufeff", "").strip().lower() for cell in cells]
