"""What a module must declare to add a format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import polars as pl

from tocsin.flows._layouts.base import Kind
from tocsin.flows._times import Clock
from tocsin.flows.report import ReadReport

# From the cells of a file's first line to its columns' names, if the line is a record of this kind.
Headerless = Callable[[list[str]], list[str] | None]

# The duration of a record that gives its start and its end.
ELAPSED = ((pl.col("end") - pl.col("ts")).dt.total_microseconds() / 1e6).clip(0)


@dataclass(frozen=True)
class Column:
    """A column that a format reads. Case and punctuation do not matter in its spellings."""

    kind: Kind
    spellings: tuple[str, ...]


def text(*spellings: str) -> Column:
    return Column("text", spellings)


def number(*spellings: str) -> Column:
    return Column("number", spellings)


def either(*spellings: str) -> Column:
    return Column("any", spellings)


@dataclass
class Reading:
    """What lasts from one batch of a file to the next."""

    report: ReadReport
    layout: str  # its name
    clock: Clock
    present: frozenset[str]  # the declared columns that the file has
    link_header: int | None = None  # bytes, once judged


@dataclass(frozen=True)
class FlowFormat:
    """A sensor's log.

    `convert` gets every declared column under its key, null where the file lacks it, with `ts`
    and `end` as times and `proto` canonical. Of what it returns, the flow schema's columns are
    validated and kept.
    """

    name: str
    sensor: str
    columns: dict[str, Column]
    marks: tuple[str, ...]  # a file with all of these columns is of this format...
    required: tuple[str, ...]  # ...and is refused if it lacks one of these; "a|b" is either
    convert: Callable[[pl.DataFrame, Reading], pl.DataFrame]
    # Runs over the validated batches of a format whose records are not yet whole flows.
    combine: Callable[[Iterator[pl.DataFrame]], Iterator[pl.DataFrame]] | None = None
    extras: tuple[str, ...] = ()  # columns beyond the schema that `combine` needs
    headerless: Headerless | None = None
    not_records: str | None = None  # a pattern for lines such as a closing summary
    missing: str | None = "-"  # how delimited text writes a missing value
    day_first: bool | None = None  # the usual order, for dates that do not show theirs
    writes_dates: bool = False  # so that a small number is a spreadsheet's date, not seconds
    nested: bool = False  # in JSON, whether a dotted name is a key within a key
    also_table: bool = False  # whether it can be read as a benchmark table instead
    labels_are_final: bool = False  # whether `label` is already as the flow schema has it
    times_optional: bool = False  # whether a record without a time is sound


class Converter:
    """Turns a log's columns into those of its records, a batch at a time."""

    def __init__(self, convert: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        self._convert = convert

    def __call__(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._convert(rows)

    def finish(self) -> pl.DataFrame:
        """The records that it has held back."""
        return pl.DataFrame()


@dataclass(frozen=True)
class RecordFormat:
    """A sensor's log of protocol headers. The columns of either kind are times."""

    kind: str
    columns: dict[str, Column]
    converter: Callable[[], Converter]  # one for each file
    needs_ends: bool = True


@dataclass(frozen=True)
class TableFormat:
    """A family of benchmark tables, all of whose editions get the same column names."""

    name: str
    marks: tuple[str, ...]  # after renaming
    rename: Callable[[str], str]  # from a name in snake case
    identifiers: frozenset[str] = frozenset()  # beyond those of any table
    headerless: Headerless | None = None
    letter_case: dict[str, Callable[[str], str]] = field(default_factory=dict)  # by column
    empty_label: dict[str, str] = field(default_factory=dict)  # what it means in these columns
