"""The figures of a comparison. Each function gives None if there is nothing to draw."""

import io
import textwrap
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from PIL import Image, ImageOps

from al_jax.report import statistics
from al_jax.report.comparison import Comparison, Curve
from al_jax.report.published import Published
from al_jax.report.statistics import Mean

STYLE: Any = {
    "text.parse_math": False,  # A class or file name may hold dollar signs.
    "pdf.fonttype": 42,  # Publishers refuse matplotlib's default, Type 3.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "legend.fontsize": 8,
}
COLOURS = matplotlib.color_sequences["tab10"]
GREY = "#9ca3af"
# Their counts share no factor, so the first 55 curves can all be told apart without colour.
MARKERS = "osD^vPX<>ph"
DASHES = ("-", (0, (5, 2)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (9, 2)))
# More class names than this would run into each other.
MOST_NAMED_CLASSES = 120
DOTS_PER_INCH = 160


class Rendered(NamedTuple):
    files: dict[str, bytes]  # By suffix.
    # The plot and any legend beside it, as PNG files, which a page can scale and place apart.
    parts: list[bytes]


def rendered(figure: Figure) -> Rendered:
    """With no date inside, the same runs give the same bytes."""
    # Laid out once. Each save would otherwise draw the figure twice more to do so.
    FigureCanvasAgg(figure)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    box = figure.get_tightbbox().padded(0.1)
    figure.savefig(png := io.BytesIO(), format="png", dpi=DOTS_PER_INCH, bbox_inches=box)
    undated = {"CreationDate": None}
    figure.savefig(pdf := io.BytesIO(), format="pdf", metadata=undated, bbox_inches=box)
    files = {"png": png.getvalue(), "pdf": pdf.getvalue()}
    if not (legend := next((each for each in figure.legends if each.get_gid() == "beside"), None)):
        return Rendered(files, [files["png"]])
    edge = round((legend.get_window_extent().x0 / figure.dpi - box.x0) * DOTS_PER_INCH)
    image = Image.open(png).convert("RGB")
    halves = (0, 0, edge, image.height), (edge, 0, image.width, image.height)
    return Rendered(files, [_trimmed(image.crop(half)) for half in halves])


def _trimmed(image: Image.Image) -> bytes:
    image.crop(ImageOps.invert(image).getbbox()).save(file := io.BytesIO(), "png")
    return file.getvalue()


def accuracy(comparison: Comparison, published: list[Published]) -> Figure | None:
    if not comparison.drawn:
        return None
    figure, (axes,) = _panels(1)
    counts = sorted({*comparison.label_counts, *(each.labels for each in published)})
    # A run on every label would squeeze all others into a corner, and becomes a level line.
    is_far = len(counts) > 1 and counts[-1] > 20 * counts[-2]
    far = counts.pop() if is_far and _stands_alone(comparison, counts[-1]) else None
    for curve in comparison.drawn:
        points = statistics.means(curve)
        if far in points:
            look: Any = _look(comparison, curve) | {"marker": ""}
            axes.axhline(100 * points[far].value, label=f"{curve.caption}, {far:,} labels", **look)
        else:
            _bars(axes, comparison, curve, points, [m.stderr or np.nan for m in points.values()])
    _stars(axes, comparison, published, far)
    _label_axis(axes, counts)
    axes.set(ylabel="Test accuracy, %")
    return _with_legend(figure)


def against_random(comparison: Comparison) -> Figure | None:
    if not (pairs := [(c, b) for c in comparison.drawn if (b := comparison.baseline(c))]):
        return None
    figure, (axes,) = _panels(1)
    counts = comparison.label_counts
    for number, (curve, baseline) in enumerate(pairs):
        found = statistics.differences(curve, baseline)
        # Side by side, so that the intervals do not hide each other.
        shift = (number - (len(pairs) - 1) / 2) * 0.6 / max(len(pairs), 6)
        points = {counts.index(n) + shift: m for n, m in found.items()}
        errors = [m.interval[1] - m.value if m.interval else np.nan for m in points.values()]
        _bars(axes, comparison, curve, points, errors, linestyle="none")
    axes.axhline(0, color="black", linewidth=0.8)
    for edge in range(1, len(counts)):
        axes.axvline(edge - 0.5, color="#e5e7eb", linewidth=0.8)
    named = slice(None, None, -(-len(counts) // 10))
    axes.set_xticks(range(len(counts))[named], [f"{n:,}" for n in counts[named]])
    axes.set(
        xlabel="Labels", ylabel="Difference from random, points", xlim=(-0.5, len(counts) - 0.5)
    )
    return _with_legend(figure)


def pseudo_labels(comparison: Comparison) -> Figure | None:
    figure, panels = _panels(2)
    for curve in comparison.drawn:
        for axes, points in zip(panels, statistics.pseudo_labels(curve), strict=True):
            if not points:
                continue
            look = _look(comparison, curve)
            look["markevery"] = -(-len(points) // 12)
            values, errors = 100 * np.array([(m.value, m.stderr or 0) for m in points.values()]).T
            axes.plot(list(points), values, label=curve.caption, **look)
            band = values - errors, values + errors
            axes.fill_between(list(points), *band, color=look["color"], alpha=0.12, linewidth=0)
    for axes, name in zip(panels, ("rate", "accuracy"), strict=True):
        axes.set(xlabel="Step", ylabel=f"Pseudo-label {name}, %")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    panels[0].set_ylim(0, 103)
    return _with_legend(figure) if panels[0].lines else None


def classes(comparison: Comparison) -> Figure | None:
    if not (curves := comparison.drawn):
        return None
    found = [statistics.class_means(curve, max(curve.rounds)) for curve in curves]
    names = list(dict.fromkeys(name for each in found for name in each))
    values = np.array(
        [[100 * each[n].value if n in each else np.nan for n in names] for each in found]
    )
    width = min(0.45 * len(names), max(5, 0.11 * min(len(names), MOST_NAMED_CLASSES)))
    figure = Figure((width, 0.42 * len(curves)))
    axes = figure.add_axes((0, 0, 1, 1))
    image = axes.imshow(values, "viridis", vmin=0, vmax=100, aspect="auto", interpolation="none")
    axes.set_yticks(
        range(len(curves)), [textwrap.fill(f"{c.caption} ({max(c.rounds):,})", 40) for c in curves]
    )
    named = names if len(names) <= MOST_NAMED_CLASSES else []
    upright = len(names) > 16 or max(map(len, names)) > 4
    axes.set_xticks(range(len(named)), map(_clipped, named), rotation=90 * upright)
    axes.tick_params(length=0, labelsize=7 if len(names) > 16 else 8)
    axes.spines[:].set_visible(False)
    if len(names) <= 16:
        for (row, column), value in np.ndenumerate(values):
            colour = "black" if value > 60 else "white"
            axes.text(column, row, f"{value:.0f}", ha="center", va="center", color=colour, size=8)
    else:
        figure.colorbar(image, axes.inset_axes((1.01, 0, 0.015, 1)), ticks=(0, 100))
    return figure


def representations(
    maps: dict[str, np.ndarray], labels: np.ndarray, names: list[str]
) -> Figure | None:
    """`maps` has, by title, points [N, 2] whose class numbers are `labels`."""
    if not maps:
        return None
    columns = min(len(maps), 3 if len(maps) != 4 else 2)
    rows = -(-len(maps) // columns)
    figure = Figure((3.2 * columns, 3.2 * rows + 0.5), layout="constrained")
    for number, (title, points) in enumerate(maps.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        for colour, marker, label in zip(COLOURS, MARKERS, np.unique(labels), strict=False):
            # A legend passes over a name that starts with an underscore.
            name = f" {_clipped(names[label])}"
            x, y = points[labels == label].T
            axes.scatter(x, y, s=6, color=colour, marker=marker, linewidths=0, label=name)
        axes.set_title("\n".join(textwrap.fill(line, 48) for line in title.split("\n")), size=8)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="#d1d5db")
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=min(3 * columns, 5), markerscale=3)
    return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((5, 1.3 + 2.2 * count), layout="constrained")
    panels = list(figure.subplots(count, 1, squeeze=False)[:, 0])
    for axes in panels:
        axes.grid(axis="y")
    return figure, panels


def _look(comparison: Comparison, curve: Curve) -> dict[str, Any]:
    """The same in every figure. Random queries, the baseline, are black and heavy."""
    number = comparison.drawn.index(curve)
    is_baseline = curve.settings["strategy"] == "random"
    return {
        "color": "black" if is_baseline else COLOURS[number % len(COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": DASHES[number % len(DASHES)],
        "linewidth": 2.4 if is_baseline else 1.2,
        "markersize": 6 if is_baseline else 5,
    }


def _bars(
    axes: Axes,
    comparison: Comparison,
    curve: Curve,
    points: dict[Any, Mean],
    errors: list[float],
    **changes: Any,
) -> None:
    """A point that lacks some of the curve's seeds is hollow."""
    values, look = [100 * m.value for m in points.values()], _look(comparison, curve) | changes
    reach = 100 * np.array(errors)
    axes.errorbar(list(points), values, reach, fmt="none", ecolor=look["color"], capsize=2, lw=0.8)
    axes.plot(list(points), values, label=curve.caption, **look)
    partial = {x: 100 * m.value for x, m in points.items() if m.runs < len(curve.seeds)}
    hollow: Any = look | {"linestyle": "none", "markerfacecolor": "white", "zorder": 3}
    axes.plot(list(partial), list(partial.values()), **hollow)
    if partial:
        axes.plot([], [], label="Hollow: not every seed", **hollow | {"color": GREY, "marker": "o"})


def _stands_alone(comparison: Comparison, labels: int) -> bool:
    return all(len(curve.rounds) == 1 for curve in comparison.drawn if labels in curve.rounds)


def _stars(axes: Axes, comparison: Comparison, published: list[Published], far: int | None) -> None:
    """Hollow, since rows that share a start share a figure."""
    star: Any = {"marker": "*", "markersize": 10, "fillstyle": "none", "linestyle": "none"}
    for each in sorted(published, key=lambda each: each.curve in comparison.drawn):
        colour = GREY
        if each.curve is not None and each.curve.rounds:
            colour = _look(comparison, each.curve)["color"]
        if each.labels == far:
            axes.axhline(each.percent, color=GREY, lw=0.8, label=f"As published, {far:,} labels")
        else:
            axes.plot(each.labels, each.percent, color=colour, **star)
    if published:
        axes.plot([], [], color="black", label="As published; grey if not run here", **star)


def _label_axis(axes: Axes, counts: list[int]) -> None:
    axes.set_xlabel("Labels")
    if counts[-1] > 20 * counts[0]:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    places = axes.xaxis.get_transform().transform(np.array(counts, float))
    ticks, last = list[int](), -np.inf
    for count, place in zip(counts, places, strict=True):
        if place - last > 0.08 * np.ptp(places):
            ticks, last = [*ticks, count], place
    axes.set_xticks(ticks, [f"{count:,}" for count in ticks])


def _with_legend(figure: Figure) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    # The notes on marks go below the curves' names.
    pairs = sorted(zip(labels, handles, strict=True), key=lambda pair: pair[0].startswith("Hollow"))
    entries = dict(pairs)
    names = [textwrap.fill(label, 44) for label in entries]
    place: Any = {"loc": "center left", "bbox_to_anchor": (1, 0.55), "handlelength": 4}
    figure.legend(entries.values(), names, **place).set_gid("beside")
    return figure


def _clipped(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"
