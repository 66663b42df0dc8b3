"""`al_jax report`: a page, tables and figures for any number of experiments."""

import logging
import re
from pathlib import Path

from al_jax import parallel
from al_jax.commands import Call
from al_jax.errors import UserError
from al_jax.files import write_atomically
from al_jax.report import document, runs
from al_jax.report.comparison import comparisons

log = logging.getLogger(__name__)
OUR_FILES = re.compile(
    r"index\.html|(summary|classes|pairs)\.csv|tables\.tex"
    r"|(accuracy|random|classes|pseudo_labels|tsne)(_\d+)?\.(png|pdf)"
)
OUR_MARK = b'<meta name="generator" content="al_jax report">'


def main(call: Call) -> None:
    assert call.out is not None
    if "://" in call.out:
        raise UserError(f"--out must name a folder on this machine, not {call.out}.")
    out = Path(call.out).expanduser()
    earlier = _earlier_report(out)
    found, left_out = runs.collect(call.folders)
    for name, reason in left_out.items():
        log.warning("Left out %s: %s", name, reason)
    sections = comparisons(found)
    for section in sections:
        if section.apart_because:
            log.info("%s. %s", section.title, section.apart_because)

    if call.pictures:
        parallel.announce("auto")
    options = document.Options(sorted({*call.target}), call.pictures, call.data)
    files = document.files(sections, left_out, options)
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(out / name, content)
    for stale in earlier - files.keys():
        (out / stale).unlink()
    unfinished = sum(not run.is_finished for run in found)
    print(f"Wrote {out / 'index.html'}, of {len(found)} run(s), {unfinished} unfinished.")


def _earlier_report(out: Path) -> set[str]:
    """The names of the files that this report replaces."""
    if out.exists() and not out.is_dir():
        raise UserError(f"--out must name a folder, and {out} is a file.")
    names = {file.name for file in out.glob("*") if OUR_FILES.fullmatch(file.name)}
    if names and not ("index.html" in names and OUR_MARK in (out / "index.html").read_bytes()):
        raise UserError(f"{out / min(names)} is not part of a report. Choose another --out.")
    return names
