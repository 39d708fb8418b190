"""The page of results: one file that fetches nothing."""

from base64 import b64encode
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from tocsin.evaluation.papers import PAPERS, Exhibit, Findings, Verdict
from tocsin.evaluation.papers.findings import LEAKY, PRINTED, QUOTED
from tocsin.outputs._report import page_environment
from tocsin.outputs.papers._plots import draw
from tocsin.outputs.papers._text import QUICK, cell_text

_TONES = {
    Verdict.HOLDS: "holds",
    Verdict.LEAKY: "medium",
    Verdict.FAILS: "high",
    Verdict.NOT_RUN: "low",
}


class Row(NamedTuple):
    kind: str  # printed, quoted or leaky, if it is one of those
    cells: list[str]


class Layout(NamedTuple):
    groups: list[tuple[str, int]]  # shared headings and their widths
    headings: list[str]
    styles: list[str]
    rows: list[Row]


def render_page(papers: Sequence[Findings], not_run: dict[str, str]) -> str:
    template = page_environment(Path(__file__).parent).get_template("papers.html")
    return template.render(
        papers=papers, not_run=not_run, tones=_TONES, quick=QUICK, lay_out=_lay_out, images=_images
    )


@lru_cache(len(PAPERS))
def _images(findings_json: str) -> dict[str, str]:
    """Kept, since a run writes the page anew after each paper."""
    plots = draw(Findings.from_json(findings_json).exhibits)
    return {name: b64encode(svg).decode() for name, svg in plots.items()}


def _lay_out(exhibit: Exhibit) -> Layout:
    parts = [name.rpartition(": ") for name in exhibit.columns]
    groups = [(name, len(list(its))) for name, its in groupby(part[0] for part in parts)]
    styles = [*map(_style, zip(*exhibit.rows, strict=True))]
    n_labels = styles.index("number") if "number" in styles else 0
    rows: list[Row] = []
    above: list[str] = []
    for row in exhibit.rows:
        cells = [*map(cell_text, row)]
        kinds = (it for it in (PRINTED, QUOTED, LEAKY) if any(c.startswith(it) for c in cells))
        # A label that repeats the one above is left out, which makes the groups plain.
        same = next((at for at in range(n_labels) if cells[at : at + 1] != above[at : at + 1]), 0)
        rows.append(Row(next(kinds, ""), [""] * same + cells[same:]))
        above = cells
    has_groups = any(name for name, _ in groups)
    return Layout(groups if has_groups else [], [part[2] for part in parts], styles, rows)


def _style(column: Sequence[Any]) -> str:
    longest = max((len(it) for it in column if isinstance(it, str)), default=None)
    return "number" if longest is None else "text" if longest > 60 else ""
