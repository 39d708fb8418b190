"""What rerunning a paper yields, as plain data that a page or a file can be made from."""

import json
import math
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Literal, Self

import numpy as np
import polars as pl

#: What a table's "Figures" column can say of a row. A leak's name starts with LEAKY.
PRINTED, QUOTED, OURS, AS_PRINTED = "printed", "quoted", "ours", "ours, printed steps"
LEAKY = "leaky"
DEFAULT_DETECTOR = "Default detector"


class Verdict(StrEnum):
    HOLDS = "holds"
    LEAKY = "holds only under a leaky protocol"
    FAILS = "does not hold"
    NOT_RUN = "not run"

    @classmethod
    def of(cls, clean: bool, leaky: bool = False) -> "Verdict":
        """From whether the claim's test was passed under a clean protocol and a leaky one."""
        return cls.HOLDS if clean else cls.LEAKY if leaky else cls.FAILS


@dataclass
class Claim:
    text: str
    verdict: str
    evidence: str
    test: str = ""  # what had to be true for it to hold


@dataclass
class Plot:
    """How to draw a table, by the names of its columns. Rows with the same place are averaged."""

    kind: Literal["line", "curve", "bar", "box", "heat"]
    x: str
    y: str
    series: str = "Method"
    panel: str | None = None
    shade: str | None = None  # a heat map's values; it has a panel for each series as well


@dataclass
class Exhibit:
    """A table, or a plot with the table behind it. Columns named "A: x" share the heading A."""

    name: str
    title: str
    columns: list[str] = field(default_factory=list)
    rows: list[list[Any]] = field(default_factory=list)
    note: str = ""
    status: str = ""  # such as "run on a sample"
    plot: Plot | None = None

    def __post_init__(self) -> None:
        width = len(self.columns)
        self.rows = [[*map(_plain, row), *[None] * (width - len(row))] for row in self.rows]

    @classmethod
    def of(cls, name: str, title: str, frame: pl.DataFrame, **others: Any) -> Self:
        return cls(name, title, frame.columns, [list(row) for row in frame.rows()], **others)

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(self.rows, self.columns, orient="row", infer_schema_length=None)


@dataclass
class Findings:
    paper: str
    title: str
    citation: str
    protocol: list[str] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)  # the main one first
    exhibits: list[Exhibit] = field(default_factory=list)
    quick: bool = False
    warnings: list[str] = field(default_factory=list)  # of input that was skipped or suspect
    cpu_seconds: float = 0.0
    version: str = ""
    incomplete: bool = False  # too much of a data file could not be read

    def to_json(self) -> str:
        return json.dumps(asdict(self), allow_nan=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        found = cls(**json.loads(text))
        claims: Any = found.claims
        exhibits: Any = found.exhibits
        found.claims = [Claim(**claim) for claim in claims]
        found.exhibits = [
            Exhibit(**it | {"plot": it["plot"] and Plot(**it["plot"])}) for it in exhibits
        ]
        return found


def _plain(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, float):
        return round(cell, 4) if math.isfinite(cell) else None
    return cell
