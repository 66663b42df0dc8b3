"""Puts a report's files together."""

import base64
import dataclasses
import logging
import re
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from al_jax import parallel
from al_jax.errors import UserError
from al_jax.report import figures, latex, spreadsheets, tables
from al_jax.report.comparison import Comparison
from al_jax.report.figures import Rendered
from al_jax.report.pictures import MOST_PICKS, ContactSheet, Pictures
from al_jax.report.published import published
from al_jax.report.tables import Table
from al_jax.utils import tsne
from al_jax.utils.progress import progress_bar

log = logging.getLogger(__name__)
PAGE = "index.html"


class Options(NamedTuple):
    targets: Sequence[float]
    pictures: bool
    data: str | None  # Where the runs' data is now, if it has moved.


@dataclasses.dataclass
class Section:
    """What the page shows of one comparison."""

    comparison: Comparison
    tables: dict[str, Table]
    figures: dict[str, Rendered] = dataclasses.field(default_factory=dict)
    sheets: dict[str, list[ContactSheet]] = dataclasses.field(default_factory=dict)
    not_pictured: list[str] = dataclasses.field(default_factory=list)

    def add(self, name: str, figure: Figure | None) -> None:
        if figure:
            self.figures[name] = figures.rendered(figure)


def files(
    comparisons: list[Comparison], left_out: dict[str, str], options: Options
) -> dict[str, bytes]:
    """By name. The page lists them all, so that a later report knows which files are ours."""
    with matplotlib.rc_context(figures.STYLE), warnings.catch_warnings():
        # The page and the CSV files show the names that matplotlib's font cannot.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        sections = [_section(each, options) for each in comparisons]
    found = spreadsheets.files(comparisons)
    found["tables.tex"] = "\n".join(
        [latex.PREAMBLE]
        + [
            latex.table(table, section.comparison.title)
            for section in sections
            for name, table in section.tables.items()
            if name in ("accuracy", "random", "efficiency")
        ]
    ).encode(errors="replace")
    for number, section in enumerate(sections, 1):
        ending = f"_{number}" if len(sections) > 1 else ""
        for name, figure in section.figures.items():
            found |= {
                f"{name}{ending}.{suffix}": content for suffix, content in figure.files.items()
            }
    return found | {PAGE: _page(sections, left_out, list(found))}


def names_in(page: bytes) -> set[str] | None:
    """The files of the report that has this page, or None if the page is not ours."""
    if b'<meta name="generator" content="al_jax report">' not in page:
        return None
    listed = re.search(rb'<meta name="files" content="([\w. ]*)">', page)
    return {PAGE, *listed[1].decode().split()} if listed else set()


def _section(comparison: Comparison, options: Options) -> Section:
    papers = published(comparison)
    candidates = {
        "accuracy": tables.accuracy(comparison),
        "papers": tables.against_papers(papers),
        "random": tables.against_random(comparison),
        "efficiency": tables.efficiency(comparison, options.targets),
        "recipes": tables.recipes(comparison),
    }
    section = Section(comparison, {name: t for name, t in candidates.items() if t.rows})
    section.add("accuracy", figures.accuracy(comparison, papers))
    section.add("random", figures.against_random(comparison))
    section.add("classes", figures.classes(comparison))
    section.add("pseudo_labels", figures.pseudo_labels(comparison))
    if options.pictures and comparison.drawn:
        _add_pictures(section, options.data)
    return section


def _add_pictures(section: Section, moved_to: str | None) -> None:
    """The numbers stand without them, so missing data or weights cost only the pictures."""
    curves = section.comparison.drawn
    try:
        pictures = Pictures(curves, moved_to)
    except UserError as error:
        log.warning("No pictures for %s. %s Try --data.", section.comparison.title, error)
        section.not_pictured.append("No t-SNE or contact sheets: the runs' data was not found.")
        return
    features: dict[str, np.ndarray] = {}
    with progress_bar("Picturing", len(curves), "recipe", delay=2) as bar:
        for curve in curves:
            run = curve.example
            title = f"{curve.name}\n{run.rounds[-1]['labels']:,} labels, seed {run.seed}"
            title = title if run.takes_steps else "The frozen embeddings"
            try:
                if sheets := pictures.sheets(run):
                    section.sheets[f"{curve.name}, seed {run.seed}"] = sheets
                if title not in features:
                    features[title] = pictures.features(run)
            except UserError as error:
                log.warning("Pictures of %s are missing. %s", run.name, error)
                section.not_pictured.append(f"Some pictures of {run.name} could not be made.")
            bar.update()
    names = section.comparison.first_run.manifest.classes
    section.add("tsne", figures.representations(_maps(features), pictures.mapped_labels, names))


def _maps(features: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    titles, maps = [title for title in features if tsne.can_map(features[title])], {}
    with (
        ThreadPoolExecutor(parallel.cores()) as pool,
        progress_bar("t-SNE", len(titles), "map", delay=2) as bar,
    ):
        pending = {title: pool.submit(tsne.places, features[title]) for title in titles}
        for title, places in pending.items():
            maps[title] = places.result()
            bar.update()
    return maps


def _page(sections: list[Section], left_out: dict[str, str], names: list[str]) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("al_jax.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    # Within an error or an interval, a line must not break.
    templates.filters["unbroken"] = lambda cell: re.sub(r" (?![±[])", "\N{NO-BREAK SPACE}", cell)
    page = templates.get_template("index.html")
    text = page.render(sections=sections, left_out=left_out, names=names, most_picks=MOST_PICKS)
    return text.encode(errors="replace")
