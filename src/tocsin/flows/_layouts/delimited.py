"""Delimited text. A block goes straight through Polars unless something in it is irregular."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tocsin.flows._layouts.base import (
    MISSING,
    SAMPLE_ROWS,
    LineLayout,
    Wanted,
    looks_numeric,
    occurrences,
    parse_numbers,
)
from tocsin.flows._streams import UnreadableError
from tocsin.flows._tally import numbered, reject
from tocsin.flows.report import ReadReport

_UNIT = "\x1f"  # stands in for the separator once quotes are resolved
_MAX_CELL_LINES = 20


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None = '"'
    comment: str | None = None
    missing: str | None = None  # how the format writes a missing value

    def split(self, line: str) -> list[str]:
        """The cells of one record, trimmed."""
        if self.quote and self.quote in line:
            reader = csv.reader(
                [line], delimiter=self.separator, quotechar=self.quote, skipinitialspace=True
            )
            try:
                return [cell.strip() for cell in next(reader)]
            except csv.Error:
                return [line]
        return [cell.strip() for cell in line.split(self.separator)]


class Delimited(LineLayout):
    name = "CSV"

    def __init__(self, dialect: Dialect, names: list[str], above: int, body: list[str]) -> None:
        """`above` counts the lines up to the first record, and `body` is the next few."""
        self.dialect = dialect
        self.names = _distinct(names)
        self.check_width()
        self.not_records: str | None = None  # a pattern for lines such as a closing summary
        self._header = names
        self._above = self._to_skip = above
        self._body = body[:SAMPLE_ROWS]

    @cached_property
    def _columns(self) -> dict[str, tuple[str, ...]]:
        rows = (self.dialect.split(line) for line in self._body)
        sound = [row for row in rows if len(row) == len(self.names) and row != self._header]
        return dict(zip(self.names, zip(*sound, strict=True), strict=False))

    def sample(self, source: str) -> list[str]:
        return [cell for cell in self._columns.get(source, ()) if cell.lower() not in MISSING]

    def select(self, wanted: dict[str, Wanted]) -> None:
        super().select(wanted)
        numbers = [source for source, kind in self.wanted.values() if kind == "number"]
        cells = {cell for source in numbers for cell in self._columns.get(source, ())}
        self._decimal, self._grouped = _number_style(cells, self.dialect.separator)
        # A folder may hold thousands of files: their samples must not all stay in memory.
        self._body = []
        self.__dict__.pop("_columns", None)

    def start(self, *, midway: bool = False) -> None:
        self._to_skip = 0 if midway else self._above

    def parse(self, block: bytes, report: ReadReport) -> Iterator[pl.DataFrame]:
        if block := block[self._skip_header(block) :]:
            yield self._parse_records(block, report)

    def _skip_header(self, block: bytes) -> int:
        """Where in a block the lines above the first record end."""
        start = 0
        while self._to_skip and start < len(block):
            start = block.index(b"\n", start) + 1
            self._to_skip -= 1
        return start

    def _parse_records(self, block: bytes, report: ReadReport) -> pl.DataFrame:
        frame = None if self._grouped else self._parse_regular(block)
        return self._parse_by_line(block, report) if frame is None else numbered(frame, report)

    def _parse_regular(self, block: bytes) -> pl.DataFrame | None:
        """Parse a block in which every line is a sound record, or return None."""
        dialect = self.dialect
        numbers = {source for source, kind in self.wanted.values() if kind == "number"}
        position = {name: f"c{index}" for index, name in enumerate(self.names)}
        try:
            frame = (
                pl.scan_csv(
                    block,
                    has_header=False,
                    separator=dialect.separator,
                    quote_char=dialect.quote,
                    comment_prefix=dialect.comment,
                    null_values=dialect.missing,
                    decimal_comma=self._decimal == ",",
                    encoding="utf8" if block.isascii() else "utf8-lossy",
                    schema={
                        column: pl.Float64 if name in numbers else pl.String
                        for name, column in position.items()
                    },
                )
                .select(**{name: position[source] for name, (source, _) in self.wanted.items()})
                .collect()
            )
        except pl.exceptions.PolarsError:
            return None
        # Polars pads short lines and may not notice long ones; the separators give both away.
        if occurrences(block, dialect.separator) != frame.height * (len(self.names) - 1):
            return None
        # Unless a short line and a long one cancel out. That leaves a gap in the last used column.
        used = (it for it in frame if it.null_count() < frame.height)
        last = max(used, key=lambda it: self.names.index(self.wanted[it.name].source), default=None)
        if last is not None and last.has_nulls() and not self._all_of_one_width(block):
            return None
        if all(column.has_nulls() for column in frame):
            empty = frame.select(pl.all_horizontal(pl.all().is_null()).any()).item()
            return None if empty else frame
        return frame

    def _all_of_one_width(self, block: bytes) -> bool:
        """Whether each line has all its separators or, like an empty one, none."""
        data = np.frombuffer(block, np.uint8)
        separators, ends = (
            np.flatnonzero(data == ord(it)) for it in (self.dialect.separator, "\n")
        )
        counts = np.diff(np.searchsorted(separators, ends), prepend=0)
        return bool(np.isin(counts, (0, len(self.names) - 1)).all())

    def _parse_by_line(self, block: bytes, report: ReadReport) -> pl.DataFrame:
        dialect, width = self.dialect, len(self.names)
        text = block.decode(errors="replace").replace(_UNIT, " ").replace("\ufeff", "")
        lines = pl.Series("line", text.split("\n")).str.strip_chars_end("\r")
        if dialect.comment:
            lines = lines.filter(~lines.str.starts_with(dialect.comment))
        if self.not_records:
            lines = lines.filter(~lines.str.contains(self.not_records))
        if dialect.quote and dialect.quote in text:
            lines = pl.Series("line", self._unquote(lines.to_list()), pl.String)
        else:
            lines = lines.str.replace_all(dialect.separator, _UNIT, literal=True)
        header = f" *{_UNIT} *".join(pl.escape_regex(name) for name in self._header[:8])
        lines = lines.filter(~lines.str.contains(rf"^[\s{_UNIT}]*$|^ *{header} *({_UNIT}|$)"))

        frame = numbered(lines.to_frame(), report)
        cells = lines.str.count_matches(_UNIT, literal=True) + 1
        filled = lines.str.strip_chars_end(f" {_UNIT}").str.count_matches(_UNIT, literal=True) + 1
        ragged = (cells < width) | (filled > width)
        shown = lines.str.head(40).str.replace_all(_UNIT, dialect.separator, literal=True)
        frame = reject(frame, ragged, f"does not have {width} fields", report, shown)

        fields = frame.select("row", cells=pl.col("line").str.split(_UNIT))
        frame = fields.select(
            *(self._cell(column).alias(name) for name, column in self.wanted.items()), "row"
        )
        return parse_numbers(frame, self.wanted, report)

    def _cell(self, column: Wanted) -> pl.Expr:
        cell = pl.col("cells").list.get(self.names.index(column.source))
        cell = pl.when(~cell.is_in(["", self.dialect.missing or ""])).then(cell)
        if column.kind == "text":
            return cell
        cell = cell.str.replace("\u2212", "-", literal=True)
        if self._grouped:
            cell = cell.str.replace_all(rf"{_group_marks(self._decimal)}(\d{{3}})", "$1")
        return cell.str.replace(",", ".", literal=True) if self._decimal == "," else cell

    def _unquote(self, lines: list[str]) -> Iterator[str]:
        """Resolve quotes. A cell may span a few lines, but a stray quote spoils only its own."""
        quote, index = self.dialect.quote or "", 0
        while index < len(lines):
            line = lines[index]
            index += 1
            if line.count(quote) % 2:
                for extra, following in enumerate(lines[index : index + _MAX_CELL_LINES], 1):
                    if following.count(quote) % 2:
                        joined = "\n".join(lines[index - 1 : index + extra])
                        whole = following.count(self.dialect.separator) >= len(self.names) - 1
                        alone = line.count(self.dialect.separator) >= len(self.names) - 1
                        if len(self.dialect.split(joined)) == len(self.names) and not (
                            whole and alone
                        ):
                            line, index = joined, index + extra
                        break
            if quote in line:
                yield _UNIT.join(self.dialect.split(line))
            else:
                yield line.replace(self.dialect.separator, _UNIT)


def _distinct(names: list[str]) -> list[str]:
    """Number repeated names the way pandas does, as files that it has saved already are."""
    seen: dict[str, int] = {}
    result = []
    for index, written in enumerate(names):
        name = unique = written or f"Unnamed: {index}"
        while unique in seen:
            seen[name] += 1
            unique = f"{name}.{seen[name]}"
        seen[unique] = 0
        result.append(unique)
    return result


def _group_marks(decimal: str) -> str:
    return "[.' \xa0\u202f]" if decimal == "," else "[,' \xa0\u202f]"


def _number_style(cells: set[str], separator: str) -> tuple[str, bool]:
    """The decimal mark, and whether digits are grouped in thousands."""
    if separator != ";" and not re.search("[,' \xa0\u202f]|\\.\\d+\\.", "\n".join(cells)):
        return ".", False
    marked = [cell for cell in cells if not cell.isdigit() and looks_numeric(cell)]
    either = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
    votes = {".": 0, ",": 0}
    for cell in marked:
        last = max(cell.rfind("."), cell.rfind(","))
        if last >= 0 and not either.fullmatch(cell):
            mark = cell[last]
            votes[mark if cell.count(mark) == 1 else ".,".replace(mark, "")] += 1
    doubtful = min((cell for cell in marked if "," in cell), default=None)
    if votes["."] or votes[","]:
        decimal = "," if votes[","] > votes["."] else "."
    elif doubtful is None:
        decimal = "," if separator == ";" and not marked else "."
    else:
        raise UnreadableError(
            f"cannot tell whether the comma in {doubtful!r} marks decimals or thousands; "
            "save the numbers without thousands separators, or with a decimal point"
        )
    group = re.compile(rf"[-+]?[1-9]\d{{0,2}}({_group_marks(decimal)}\d{{3}})+([.,]\d+)?")
    return decimal, any(group.fullmatch(cell) for cell in marked)
