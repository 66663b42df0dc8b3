"""Writes `--out`, but never over answers that have not been taken in."""

import hashlib
from pathlib import Path

from al_jax.data.catalogue import Catalogue
from al_jax.errors import UserError
from al_jax.files import cache_folder, write_atomically
from al_jax.labels import intake, reading
from al_jax.labels.store import LabelStore


def destination(out: str, *suffixes: str) -> Path:
    path = Path(out).expanduser().resolve()
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise UserError(f"--out must name a {' or '.join(suffixes)} file, not {out}.")
    return path


def require_free(path: Path, items: Catalogue, store: LabelStore | None) -> None:
    if not path.exists() or not (content := path.read_bytes()).strip() or _mark(content).exists():
        return
    try:
        sheet = reading.read(str(path))
        answers = (
            intake.news(sheet, items, store).answers
            if store
            else [r for r in sheet.rows if r.label]
        )
    except UserError as error:
        reason = str(error).partition(f"{path}:")[2].strip().partition("\n")[0]
        raise UserError(
            f"{path} was not overwritten, since it may hold answers: {reason}"
        ) from None
    if answers:
        raise UserError(
            f"{path} holds {len(answers)} answer(s) that have not been taken in. "
            f"Add --labels={path}, or choose another --out."
        )


def write(path: Path, content: bytes, items: Catalogue, store: LabelStore | None) -> None:
    require_free(path, items, store)
    path.parent.mkdir(parents=True, exist_ok=True)
    _mark(content).touch()
    write_atomically(path, content)


def _mark(content: bytes) -> Path:
    """Exists for a file that is as we wrote it, from whichever work directory."""
    return cache_folder("written") / hashlib.sha256(content).hexdigest()[:32]
