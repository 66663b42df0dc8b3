"""Writes `--out`, but never over answers that have not been taken in."""

import os
from collections.abc import Mapping
from pathlib import Path

from al_jax.data.catalogue import Catalogue
from al_jax.errors import UserError
from al_jax.project.sheets import intake, reading, sheet_names
from al_jax.project.sheets.matching import Names
from al_jax.project.sheets.sheet import Hints, Sheet
from al_jax.project.store import LabelStore
from al_jax.utils.files import local_path, write_atomically


def destination(out: str | os.PathLike, *suffixes: str) -> Path:
    path = local_path(out)
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise UserError(f"--out must name a {' or '.join(suffixes)} file, not {out}.")
    return path


def require_taken_in(path: Path, items: Catalogue, store: LabelStore) -> None:
    """Refuses a file that holds anything of a person's that the `store` does not."""
    try:
        sheet = _edited(path, Hints(Names(items, store.files, store.labels().image)))
        unread = intake.unread(sheet, items, store) if sheet else []
    except UserError as error:
        raise _unclear(path, error) from None
    if unread:
        raise UserError(
            f"{path} holds {len(unread)} answer(s) that have not been taken in. "
            f"Add --labels={path}, or choose another --out."
        )


def require_replaceable(path: Path, labels: Mapping[str, str]) -> None:
    """With no store to ask: refuses an edited file with a label that is not in `labels`, by id."""
    try:
        sheet = _edited(path, Hints())
    except UserError as error:
        raise _unclear(path, error) from None
    for row in sheet.rows if sheet else ():
        if row.label and row.label != labels.get(row.id):
            raise _unclear(path, UserError(f"{row.place} says {row.label!r}."))


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)


def _edited(path: Path, hints: Hints) -> Sheet | None:
    """The sheet at `path`, unless there is none or it is just as we wrote it."""
    content = path.read_bytes() if path.exists() else b""
    if not content.strip() or sheet_names.is_as_written(content):
        return None
    sheet = reading.read(str(path), hints)
    if rows := reading.with_misplaced_answers(sheet):
        raise UserError(f"{rows[0].place} has text in {rows[0].other_text}.")
    return sheet


def _unclear(path: Path, error: UserError) -> UserError:
    reason = str(error).rpartition(f"{path}:")[2].strip().partition("\n")[0]
    return UserError(
        f"{path} was not overwritten, since it may hold answers: {reason} Or choose another --out."
    )
