"""Draws exhibits' tables as their plots ask."""

import io
import textwrap
from collections.abc import Iterable
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tocsin.evaluation.papers import Exhibit, Plot
from tocsin.evaluation.papers.findings import DEFAULT_DETECTOR, LEAKY, PRINTED

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#e69f00", "#cc79a7", "#8c6d31", "#c9bd2a", "#7b68c8")
_LEAK_COLOURS = ("#d55e00", "#f0a878")
_STYLE: Any = {
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "hatch.color": "white",
    "text.parse_math": False,
    "svg.hashsalt": "tocsin",  # the same figures then give the same file
}
_NO_METADATA = {"Date": None, "Creator": None}
_WIDTH = 11.5  # inches


def draw(exhibits: list[Exhibit]) -> dict[str, bytes]:
    """One paper's plots as SVG, by name. A series has the same colour in all of them."""
    plots = {it.name: (it.plot, it.frame()) for it in exhibits if it.plot}
    colours = _colours(it for plot, frame in plots.values() for it in _values(frame, plot.series))
    images = {}
    with mpl.rc_context(_STYLE):
        for name, (plot, frame) in plots.items():
            is_heat = plot.kind == "heat"
            figure = _heat_maps(plot, frame) if is_heat else _panels(plot, frame, colours)
            figure.savefig(image := io.BytesIO(), format="svg", metadata=_NO_METADATA)
            images[name] = image.getvalue()
    return images


def _values(frame: pl.DataFrame, column: str) -> list[Any]:
    return frame[column].unique(maintain_order=True).to_list()


def _colours(names: Iterable[str]) -> dict[str, str]:
    fixed = {DEFAULT_DETECTOR: "#222222", PRINTED: "#9a9a9a"}
    usual, leaks = cycle(_COLOURS), cycle(_LEAK_COLOURS)
    return {
        it: fixed.get(it) or next(leaks if it.startswith(LEAKY) else usual)
        for it in dict.fromkeys(names)
    }


def _panels(plot: Plot, frame: pl.DataFrame, palette: dict[str, str]) -> Figure:
    frame = frame.drop_nulls([plot.x, plot.y])
    panels = frame.partition_by(plot.panel) if plot.panel else [frame]
    colours = {it: palette[it] for it in _values(frame, plot.series)}
    figure = Figure((_WIDTH, 4), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    painter = {"bar": _bars, "box": _boxes, "line": _line, "curve": _curve}[plot.kind]
    marks = {}
    for ax, panel in zip(axes, panels, strict=True):
        places = _values(panel, plot.x)
        width = 0.84 / len(colours)
        for at, (name, colour) in enumerate(colours.items()):
            if (rows := panel.filter(pl.col(plot.series) == name)).is_empty():
                continue
            if plot.kind in ("bar", "box"):
                shift = width * (at - (len(colours) - 1) / 2)
                place = pl.col(plot.x).replace_strict(places, range(len(places))) + shift
                rows = rows.with_columns(place)
            marks[name] = painter(ax, rows.select(x=plot.x, y=plot.y), name, colour, width)
        if plot.kind in ("bar", "box"):
            labels = [textwrap.fill(it, 11, break_long_words=False) for it in places]
            ax.set_xticks(range(len(places)), labels, fontsize=8 if len(places) > 6 else None)
        elif panel[plot.x].dtype.is_integer():
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        ax.set(xlabel=plot.x, title=panel[plot.panel][0] if plot.panel else None)
        ax.grid(axis="y")
    axes[0].set_ylabel(plot.y)
    if plot.kind == "bar":
        axes[0].set_ylim(bottom=0)
    names = [it for it in colours if it in marks]
    columns = len(names) if len(names) <= 5 else 4
    figure.legend(
        [marks[it] for it in names], names, loc="outside lower center", ncols=columns, frameon=False
    )
    return figure


def _averaged(rows: pl.DataFrame) -> np.ndarray:
    """The places, and the mean and standard deviation at each."""
    grouped = rows.group_by("x").agg(mean=pl.mean("y"), spread=pl.std("y")).sort("x")
    return grouped.to_numpy().T


def _bars(ax: Axes, rows: pl.DataFrame, name: str, colour: str, width: float) -> Any:
    x, mean, spread = _averaged(rows)
    ax.vlines(x, mean - spread, mean + spread, colors="#777777", linewidth=0.8, zorder=3)
    return ax.bar(x, mean, width, color=colour, hatch="////" if name.startswith(LEAKY) else None)


def _boxes(ax: Axes, rows: pl.DataFrame, name: str, colour: str, width: float) -> Any:
    parts = rows.partition_by("x")
    line = {"color": colour}
    return ax.boxplot(
        [part["y"].to_numpy() for part in parts],
        positions=[part["x"][0] for part in parts],
        widths=0.8 * width,
        whis=(0, 100),
        patch_artist=True,
        manage_ticks=False,
        boxprops={"facecolor": (colour, 0.5), "edgecolor": colour},
        medianprops=line | {"linewidth": 2},
        whiskerprops=line,
        capprops=line,
    )["boxes"][0]


def _line(ax: Axes, rows: pl.DataFrame, name: str, colour: str, width: float) -> Any:
    x, mean, spread = _averaged(rows)
    ax.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.08, linewidth=0)
    dashes, size = "--" if name.startswith(LEAKY) else "-", 9 if name == PRINTED else 3.5
    return ax.plot(x, mean, dashes, color=colour, marker="o", markersize=size)[0]


def _curve(ax: Axes, rows: pl.DataFrame, name: str, colour: str, width: float) -> Any:
    return ax.plot(rows["x"], rows["y"], "--" if name.startswith(LEAKY) else "-", color=colour)[0]


def _heat_maps(plot: Plot, frame: pl.DataFrame) -> Figure:
    assert plot.panel and plot.shade
    series, panels = _values(frame, plot.series), _values(frame, plot.panel)
    figure = Figure((_WIDTH, 2.3 * len(series)), layout="constrained")
    axes = figure.subplots(len(series), len(panels), sharex=True, sharey=True, squeeze=False)
    xs, ys = (sorted(_values(frame, it)) for it in (plot.x, plot.y))
    for (name, panel), part in frame.partition_by(plot.series, plot.panel, as_dict=True).items():
        means = part.group_by(plot.y, plot.x).agg(pl.mean(plot.shade)).sort(plot.y, plot.x)
        grid = means[plot.shade].to_numpy().reshape(len(ys), len(xs))
        ax = axes[series.index(name), panels.index(panel)]
        mesh = ax.pcolormesh(xs, ys, grid, cmap="RdBu", vmin=0, vmax=100, shading="nearest")
        for (row, column), value in np.ndenumerate(grid):
            ink = "white" if abs(value - 50) > 30 else "black"
            ax.text(xs[column], ys[row], f"{value:.0f}", ha="center", va="center", color=ink)
        ax.set(title=f"{name}, {panel}", xticks=xs, yticks=ys, xlabel=plot.x, ylabel=plot.y)
        ax.label_outer()
    figure.colorbar(mesh, ax=axes, label=plot.shade, shrink=0.6)
    return figure
