"""`al_jax report`: a page, tables and figures for any number of experiments."""

import logging
from pathlib import Path

from al_jax import parallel
from al_jax.cli import Arguments
from al_jax.errors import UserError
from al_jax.report import document, runs
from al_jax.report.comparison import comparisons
from al_jax.utils.files import output_folder, write_atomically

log = logging.getLogger(__name__)


def main(arguments: Arguments) -> None:
    out = output_folder(arguments.out)
    reported, left_out = runs.collect(arguments.folders)
    for name, reason in left_out.items():
        log.warning("Left out %s: %s", name, reason)
    sections = comparisons(reported)
    for section in sections:
        if section.apart_because:
            log.info("%s. %s", section.title, section.apart_because)

    if arguments.pictures:
        parallel.announce("auto")
    options = document.Options(sorted({*arguments.target}), arguments.pictures, arguments.data)
    files = document.files(sections, left_out, options)
    earlier = _earlier_report(out, set(files))
    out.mkdir(parents=True, exist_ok=True)
    # The page goes first, so that a report that is stopped leaves no file that it does not list.
    for name in sorted(files, key=lambda name: name != document.PAGE):
        write_atomically(out / name, files[name])
    for stale in earlier - files.keys():
        (out / stale).unlink(missing_ok=True)
    unfinished = sum(not run.is_finished for run in reported)
    print(f"Wrote {out / document.PAGE}, of {len(reported)} run(s), {unfinished} unfinished.")


def _earlier_report(out: Path, names: set[str]) -> set[str]:
    """The files of the report in `out`. Refuses to write any of `names` over another file."""
    page = out / document.PAGE
    ours = document.names_in(page.read_bytes()) if page.exists() else None
    if ours == set():
        return set()  # A report from 0.2.0 has no list. It is written over, and nothing is deleted.
    if foreign := sorted(name for name in names - (ours or set()) if (out / name).exists()):
        raise UserError(f"{out / foreign[0]} is not part of a report. Choose another --out.")
    return ours or set()
