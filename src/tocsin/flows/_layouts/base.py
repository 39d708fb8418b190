"""What every layout offers to the formats."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from tocsin.flows._streams import Stream, UnreadableError, whole_lines
from tocsin.flows._tally import reject
from tocsin.flows.limits import BATCH_ROWS, MAX_COLUMNS
from tocsin.flows.report import ReadReport

# "any" is whichever of the other two the file holds, or a typed file's own type.
Kind = Literal["text", "number", "any"]

MISSING = ("", "-", "?", "na", "n/a", "#n/a", "null", "none", "(empty)", "\\n")
SAMPLE_ROWS = 200
_COUNT_STEP = 1 << 18  # small enough to stay in the processor's cache


class Wanted(NamedTuple):
    source: str  # the column's name in the file
    kind: Kind


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A column's name without the case and punctuation that exports change."""
    return re.sub(r"[\W_]", "", name.lower())


class Layout(ABC):
    """A file's columns, told from its head, and the way to read some of them."""

    name: str
    names: list[str]
    sparse = False  # whether records may hold columns that the head did not show

    def check_width(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise UnreadableError(
                f"{len(self.names):,} columns are more than the limit of {MAX_COLUMNS:,}"
            )

    @abstractmethod
    def sample(self, source: str) -> list[str]:
        """A column's first values, as text, without the missing ones."""

    def holds_numbers(self, source: str) -> bool:
        counts = Counter(self.sample(source))
        return 2 * sum(n for value, n in counts.items() if looks_numeric(value)) >= counts.total()

    def select(self, wanted: dict[str, Wanted]) -> None:
        """Choose the columns to read and their names. Numbers will come as Float64."""
        self.wanted = {
            name: Wanted(source, "number" if self.holds_numbers(source) else "text")
            if kind == "any"
            else Wanted(source, kind)
            for name, (source, kind) in wanted.items()
        }

    @abstractmethod
    def frames(self, stream: Stream, report: ReadReport) -> Iterator[pl.DataFrame]:
        """The selected columns and `row`, for every well-formed record."""


class LineLayout(Layout):
    """A layout with one record a line, so that any block of whole lines can be parsed."""

    def start(self, *, midway: bool = False) -> None:
        """Expect the next block to be the file's first or, if `midway`, to be past the header."""

    @abstractmethod
    def parse(self, block: bytes, report: ReadReport) -> Iterator[pl.DataFrame]: ...

    def frames(self, stream: Stream, report: ReadReport) -> Iterator[pl.DataFrame]:
        self.start(midway=stream.midway)
        for block in blocks(stream):
            yield from self.parse(block, report)


def blocks(stream: Stream) -> Iterator[bytes]:
    for block in whole_lines(stream.chunks()):
        yield from _short_enough(block)


def _short_enough(block: bytes) -> Iterator[bytes]:
    """Split a block of very short lines, since memory goes by the line rather than the byte."""
    middle = block.rfind(b"\n", 0, len(block) // 2) + 1 or block.find(b"\n") + 1
    if occurrences(block, "\n") <= BATCH_ROWS:
        yield block
    else:
        yield from _short_enough(block[:middle])
        yield from _short_enough(block[middle:])


def occurrences(block: bytes, character: str) -> int:
    """As `bytes.count`, which is several times slower for a frequent character."""
    data, code = np.frombuffer(block, np.uint8), ord(character)
    steps = range(0, len(data), _COUNT_STEP)
    return sum(int(np.count_nonzero(data[at : at + _COUNT_STEP] == code)) for at in steps)


_NUMBER = re.compile(
    r"[-+]?(\d[\d.,' \xa0\u202f]*|[.,]\d+)(e[-+]?\d+)?|[-+]?(inf(inity)?|nan)", re.I
)
_DOTTED = re.compile(r"\d+\.\d+\.\d+\.\d+|\d\d?\.\d\d?\.\d{2,4}")  # an address or a date


def looks_numeric(value: str) -> bool:
    return bool(_NUMBER.fullmatch(value)) and not _DOTTED.fullmatch(value)


def parse_numbers(
    frame: pl.DataFrame, wanted: dict[str, Wanted], report: ReadReport
) -> pl.DataFrame:
    """Turn the text of the number columns into numbers, and reject records where that fails."""
    names = [name for name, column in wanted.items() if column.kind == "number"]
    if not names:
        return frame
    numbers = frame.select(pl.col(name).cast(pl.Float64, strict=False) for name in names)
    faults = []
    for name in names:
        if numbers[name].null_count() > frame[name].null_count():
            text = frame[name].str.strip_chars()
            numbers = numbers.with_columns(text.cast(pl.Float64, strict=False))
            faulty = numbers[name].is_null() & ~text.str.to_lowercase().is_in(MISSING)
            faults.append((wanted[name].source, faulty, text))
    frame = frame.with_columns(numbers)
    kept = pl.repeat(True, frame.height, eager=True)
    for source, faulty, text in faults:
        cause = f"{source} is not a number"
        frame = reject(frame, faulty.filter(kept), cause, report, text.filter(kept))
        kept &= ~faulty.fill_null(False)
    return frame
