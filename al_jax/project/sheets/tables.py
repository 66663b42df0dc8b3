"""Finds the header and the id column among rows of cells, whichever kind of file they are from."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from al_jax.project.sheets import id_forms, sheet_names
from al_jax.project.sheets.sheet import Hints, refusal

MOST_BYTES, MOST_CELLS, MOST_COLUMNS = 200 * 10**6, 10**7, 16_384
TOO_LARGE = (
    f"it is past the limit of {MOST_BYTES // 10**6} MB, {MOST_CELLS // 10**6} million cells and "
    f"{MOST_COLUMNS:,} columns. Keep only the ids and labels, or split it."
)
# The header is looked for in this many rows.
FIRST_ROWS = 200
# These names settle a tie, and serve where the data's ids are not to hand. Label Studio's own `id`
# is that of its task.
ID_COLUMNS = ("sample_id", "id", "filename", "file", "path", "image")
LABEL_COLUMNS = ("label", "class", "choice")
# What we write beside a label.
OUR_COLUMNS = ("confidence", "source", "typicality", sheet_names.COLUMN)
# A row's place, such as "line 3", and its cells.
Cells = tuple[str, list[str]]


class Header(NamedTuple):
    names: list[str]  # As written. Blank in a sheet that has no header.
    first_row: int  # The index of the row after it.
    id_columns: list[int]  # Several if they are equally likely.
    certainty: tuple[bool, int]  # Whether a column has a known name, and how well the ids match.


class Table(NamedTuple):
    columns: dict[str, str]  # Each one's name as written, by a key in lower case.
    id_columns: list[str]
    records: list[tuple[str, dict[str, str]]]  # Each with its place.
    remarks: tuple[str, ...] = ()


def find_header(rows: Sequence[list[str]], hints: Hints) -> Header | None:
    """The id column is the one that names most images. None if there is no such column."""
    label_names = {*LABEL_COLUMNS, "annotation_id", *([_key(hints.column)] if hints.column else [])}
    row = _named_header(rows, label_names, hints)
    keys = [] if row is None else [_key(cell) for cell in rows[row]]
    body = rows[0 if row is None else row + 1 :]

    def cells(column: int) -> set[str]:
        return {each[column] for each in body if len(each) > max(column, 1)}

    scores = {
        column: sum(map(hints.likeness, cells(column)))
        for column in range(max(map(len, body), default=0))
        if column >= len(keys) or keys[column] not in {*label_names, *OUR_COLUMNS}
    }
    best = max(scores.values(), default=0)
    columns = [column for column, score in scores.items() if best and score == best]
    if by_name := [keys.index(name) for name in ID_COLUMNS if name in keys]:
        is_ours = {"sample_id", sheet_names.COLUMN} & {*keys}
        is_exact = hints.ids is not None and any(map(hints.ids.has, cells(by_name[0])))
        if is_ours or is_exact or not columns:
            columns = by_name[:1]
    # A column with no name is an index, if another does as well.
    columns = [column for column in columns if keys[column : column + 1] != [""]] or columns
    if not columns:
        return None
    if row is not None:
        return Header(rows[row], row + 1, columns, (True, best))
    return _header_above(rows, columns, best, hints)


def no_header(hints: Hints) -> str:
    if hints.ids is None:
        return "it has no header row with the columns id and label."
    return "no column of it names an image of the data, and no header row has id and label."


def below(path: str, header: Header, rows: Iterable[Cells]) -> Table:
    names = [_key(cell) for cell in header.names]
    if twice := [name for name in (*ID_COLUMNS, *LABEL_COLUMNS) if names.count(name) > 1]:
        raise refusal(path, [f"line {header.first_row}: two columns are named {twice[0]}."])
    # A column with no name, or with another's, may still hold answers.
    keys = [n if n and names.count(n) == 1 else f"number {k}" for k, n in enumerate(names, 1)]
    records = []
    for place, cells in rows:
        if any(cell.strip() for cell in cells[len(keys) :]):
            raise refusal(path, [f"{place} has more cells than the header. Quote the text."])
        if any(cell.strip() for cell in cells) and [_key(cell) for cell in cells] != names:
            records.append((place, dict(zip(keys, cells, strict=False))))
    columns = dict(zip(keys, (name.strip() for name in header.names), strict=True))
    return Table(
        columns,
        [keys[column] for column in header.id_columns if column < len(keys)] or keys[:1],
        records,
    )


def of_json_lines(path: str, text: str, hints: Hints) -> Table:
    """Hugging Face's `metadata.jsonl`, with an object on each line."""
    try:
        objects = {
            n: dict(json.loads(line)) for n, line in enumerate(text.split("\n"), 1) if line.strip()
        }
    except (ValueError, TypeError, RecursionError) as error:
        raise refusal(path, [f"each line must be a JSON object ({error})."]) from None
    names = list(dict.fromkeys(name for each in objects.values() for name in each))
    if len(names) > MOST_COLUMNS or len(names) * len(objects) > MOST_CELLS:
        raise refusal(path, [TOO_LARGE])
    rows = [
        (f"line {number}", ["" if each.get(name) is None else str(each[name]) for name in names])
        for number, each in objects.items()
    ]
    header = find_header([names, *(cells for _, cells in rows[:FIRST_ROWS])], hints)
    if header is None:
        raise refusal(path, [no_header(hints)])
    return below(path, header._replace(names=names), rows)


def _named_header(rows: Sequence[list[str]], label_names: set[str], hints: Hints) -> int | None:
    """The row, above any that names a file, that has a name for the label column."""
    known = []
    for number, cells in enumerate(rows):
        if any(hints.likeness(cell) == 2 for cell in cells) and sum(map(bool, cells)) > 1:
            break
        if label_names & {*map(_key, cells)} and sum(map(bool, map(_key, cells))) > 1:
            known.append(number)
    # A title may hold such a word too, but hardly beside an id's.
    with_ids = [number for number in known if {*ID_COLUMNS} & {*map(_key, rows[number])}]
    return next(iter(with_ids or known), None)


def _header_above(
    rows: Sequence[list[str]], columns: list[int], score: int, hints: Hints
) -> Header:
    """With no known name to go by: the last row above the ids, unless that names a file itself."""
    filled = [n for n, cells in enumerate(rows) if len(cells) > max(columns[0], 1) and any(cells)]
    first = next(number for number in filled if hints.likeness(rows[number][columns[0]]))
    above = [n for n in filled if n < first and sum(map(bool, rows[n])) > 1]
    # A row whose id is mistyped is data, and must be reported, not taken for a title.
    ids = [
        n
        for n in above
        if any(map(str.isdigit, rows[n][columns[0]])) or id_forms.has_suffix(rows[n][columns[0]])
    ]
    if headers := [number for number in above if number not in ids]:
        # A row of units or dashes may follow the header.
        headers = [n for n in headers if _are_names(rows[n])] or headers
        return Header(rows[headers[-1]], headers[-1] + 1, columns, (False, score))
    return Header([""] * len(rows[first]), min([first, *ids]), columns, (False, score))


def _are_names(cells: list[str]) -> bool:
    filled = [cell for cell in map(_key, cells) if cell]
    return len(set(filled)) == len(filled) and all(any(map(str.isalnum, cell)) for cell in filled)


def _key(cell: str) -> str:
    return cell.replace("\ufeff", "").strip().lower()
