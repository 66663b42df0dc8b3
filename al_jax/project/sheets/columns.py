"""Finds the labels in a table: in one column, or in a column for each class."""

import re
from collections.abc import Callable

from al_jax.data import layout
from al_jax.errors import UserError
from al_jax.project import classes
from al_jax.project.sheets import id_forms, sheet_names
from al_jax.project.sheets.sheet import Hints, Row, Sheet, refusal
from al_jax.project.sheets.tables import LABEL_COLUMNS, OUR_COLUMNS, Table

TICKED = re.compile(r"1([.,]0+)?(e\+?0+)?|true|x", re.IGNORECASE)
UNTICKED = re.compile(r"|0([.,]0+)?(e\+?0+)?|false|-", re.IGNORECASE)
FORMULA_ERRORS = {"#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"}
NAME_IT = "Name the one with the class: --label_column=NAME."
Record = dict[str, str]


def read(path: str, table: Table, hints: Hints) -> Sheet:
    id_column = _id_column(path, table, hints)
    label_of, label_columns = _labels(path, table, hints)
    others = [name for name in table.columns if name not in {*table.id_columns, *label_columns}]
    others = [name for name in others if name not in OUR_COLUMNS or name == sheet_names.COLUMN]
    rows, problems = [], []
    for place, record in table.records:
        try:
            label = _tidy(label_of(record))
        except UserError as error:
            problems.append(f"{place}: {error}")
            continue
        sheet_name = sheet_names.read(record.get(sheet_names.COLUMN, ""))
        filled = [n for n in others if record.get(n, "").strip() not in ("", sheet_name)]
        rows.append(
            Row(
                place,
                record.get(id_column, ""),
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


def _tidy(typed: str) -> str:
    if "\n" in (typed := typed.strip()) or "\r" in typed:
        raise UserError("The label has several lines. Is a quotation mark left open?")
    if typed in FORMULA_ERRORS:
        raise UserError(f"{typed} is a formula's error, and no class.")
    return classes.tidy(typed)


def _id_column(path: str, table: Table, hints: Hints) -> str:
    """Of several that name images, the longest: a path says more than a file's name."""
    by_length = sorted(table.id_columns, key=lambda name: sum(map(len, _values(table, name))))
    for _, record in table.records:
        cells = sorted((record.get(name, "").strip() for name in by_length), key=len)
        if not all(_ends_with(cells[-1], cell) for cell in cells):
            names = " and ".join(table.id_columns)
            raise refusal(path, [f"the columns {names} both name images. Keep only the right one."])
    return by_length[-1]


def _ends_with(path: str, shorter: str) -> bool:
    whole = f"/{id_forms.stem(id_forms.plain(path))}"
    return whole.endswith(f"/{id_forms.stem(id_forms.plain(shorter))}")


def _labels(path: str, table: Table, hints: Hints) -> tuple[Callable[[Record], str], list[str]]:
    """What gives a record's label, and the columns that it reads."""
    rest = [name for name in table.columns if name not in (*table.id_columns, *OUR_COLUMNS)]
    choices = ", ".join(table.columns[name] or name for name in rest)
    named = [hints.column.strip().lower()] if hints.column else []
    column = next((name for name in [*named, *LABEL_COLUMNS] if name in table.columns), "")
    # One of our own sheets may come in the same call as one that needs the hint.
    if column and (named in ([], [column]) or sheet_names.COLUMN in table.columns):
        return lambda record: record.get(column, ""), [column]
    if named:
        raise refusal(path, [f"it has no column {hints.column!r}, only {choices}."])

    candidates = [name for name in rest if _may_hold_labels(table, name, hints)]
    if any(map(sheet_names.read, _values(table, sheet_names.COLUMN))):
        raise refusal(path, [f"its column label is gone. It has {choices}. {NAME_IT}"])
    if len(candidates) == 1:
        return lambda record: record.get(candidates[0], ""), candidates
    if not candidates:
        raise refusal(path, ["it has ids, but no column with labels beside them."])
    values = {value for name in candidates for value in _values(table, name)}
    are_ticks = all(TICKED.fullmatch(value) or UNTICKED.fullmatch(value) for value in values)
    if are_ticks and all(table.columns[name] for name in candidates):
        return lambda record: _ticked(record, candidates, table), candidates
    raise refusal(path, [f"any of {choices} could be the label. {NAME_IT}"])


def _may_hold_labels(table: Table, name: str, hints: Hints) -> bool:
    """Not an empty column, the numbers of the rows, or the images once more."""
    values = _values(table, name)
    numbers = sorted({int(value) for value in values if value.isdecimal() and len(value) < 19})
    is_distinct = len(table.columns) > 2 and len(numbers) == len(values)
    counts_rows = len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1
    is_unnamed = not table.columns[name] or name.startswith(("unnamed", "index")) or name == "id"
    is_index = is_distinct and (counts_rows or is_unnamed)
    return any(values) and not is_index and not all(hints.likeness(v) == 2 for v in values[:20])


def _ticked(record: Record, columns: list[str], table: Table) -> str:
    names = [table.columns[n] for n in columns if TICKED.fullmatch(record.get(n, "").strip())]
    if len(names) > 1:
        raise UserError(f"It is both {names[0]} and {names[1]}, and an image has only one class.")
    return "".join(name for name in names if not layout.means_no_label(name))


def _values(table: Table, name: str) -> list[str]:
    return [record.get(name, "").strip() for _, record in table.records]
