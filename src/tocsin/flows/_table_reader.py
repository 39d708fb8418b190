"""From a layout's records to a table of features and a label."""

import re
from collections.abc import Callable, Collection, Iterator

import polars as pl

from tocsin.flows._formats import TABLE_FORMATS
from tocsin.flows._formats.base import Reading, TableFormat
from tocsin.flows._labels import clean_label, label_columns, tidy_text
from tocsin.flows._layouts.arff import Arff
from tocsin.flows._layouts.base import MISSING, Layout, Wanted, looks_numeric, parse_numbers, plain
from tocsin.flows._layouts.parquet import Parquet
from tocsin.flows._streams import UnreadableError, UnrecognisedError
from tocsin.flows._tally import reject, warn
from tocsin.flows._times import Clock
from tocsin.flows._values import canonical_address, mapped
from tocsin.flows.report import ReadReport

_ANY_TABLE = TableFormat(name="table", marks=(), rename=lambda name: name)

_END = "(src|dst|source|dest|destination|orig|resp|client|server|local|remote|s|d|ds)"
# Names, without case or punctuation, of what tells who, when or which row rather than what.
_IDENTIFIER = re.compile(
    "|".join(
        [
            r"|unnamed\d*|index(level\d)?|idx|no|row(id|no|num|number)?|seq|pkseqid|dataset",
            r"(flow|record|session|conn|community|dnsquery|sensorinterface)?u?u?id",
            rf"(ipv[46]|ip|l4|id|tcp|udp)?{_END}(ip|ipv[46]|mac|host|port)?(addr|address)(zeek)?",
            rf"(ipv[46]|ip|l4|id|tcp|udp)?{_END}(ip|mac|host|port)(zeek)?|(id)?(orig|resp)[hp]",
            r"ip|ipaddr(ess)?|mac|port|source|destination|src|dst",
            r"ts|date|time|datetime|timestamp|[sl]time|frametime|(first|last)seen",
            r"(flow)?(start|stop|end)(date)?(time|timestamp|milliseconds)",
        ]
    )
)
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T]\d|$)|\d\d?[ -][A-Z][a-z]{2}[ -]\d{2,4}")


def snake_case(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def table_format(names: list[str]) -> TableFormat | None:
    for form in TABLE_FORMATS:
        if set(form.marks) <= {form.rename(snake_case(name)) for name in names}:
            return form
    return None


class TableReader:
    kind = "table"

    def __init__(self, layout: Layout, label: str | None, keep: Collection[str]) -> None:
        self.layout = layout
        form = table_format(layout.names) or _ANY_TABLE
        self.known = form is not _ANY_TABLE
        self.format = f"{form.name} {layout.name}" if self.known else f"{layout.name} table"
        chosen, telling = _choose_label(layout, form, label)
        self.labelled = chosen is not None
        self._empty_label = form.empty_label.get(chosen or "")
        self._case = form.letter_case

        sources = _feature_sources(layout, form, keep, telling)
        self._features = list(sources)
        # Columns of text files that are blank in the head get their type when a value comes.
        typed = isinstance(layout, Arff | Parquet)
        self._unsettled = {
            name: source for name, source in sources.items() if not (typed or layout.sample(source))
        }
        wanted = {
            name: Wanted(source, "text" if name in self._unsettled else "any")
            for name, source in sources.items()
        }
        if chosen is not None:
            wanted["label"] = Wanted(chosen, "text")
        layout.select(wanted)
        if not self.labelled and all(kind == "text" for _, kind in layout.wanted.values()):
            raise UnrecognisedError("a table with neither a label column nor a column of numbers")
        if not self._features:
            raise UnreadableError("a table with only identifiers and labels, and no features")

    def begin(self, report: ReadReport) -> Reading:
        return Reading(report, self.layout.name, Clock(), frozenset())

    def convert(self, frames: Iterator[pl.DataFrame], reading: Reading) -> Iterator[pl.DataFrame]:
        kinds: dict[str, Wanted] = {}
        spellings: dict[str, str] = {}
        for frame in frames:
            frame = self._settle_kinds(frame, kinds, reading.report)
            columns = [_feature(frame[name], self._case.get(name, str)) for name in self._features]
            table = pl.DataFrame([*columns, frame["row"]])
            if self.labelled:
                table = table.with_columns(self._labels(frame["label"], spellings))
            if all(column.has_nulls() for column in columns):
                blank = table.select(pl.all_horizontal(pl.col(self._features).is_null()))
                table = reject(table, blank.to_series(), "has no values", reading.report)
            if self.labelled and table["label"].has_nulls():
                warn(reading.report, "some rows have no label")
            yield table

    def _settle_kinds(
        self, frame: pl.DataFrame, kinds: dict[str, Wanted], report: ReadReport
    ) -> pl.DataFrame:
        """Type the columns that were blank at the file's start, by their first real values."""
        for name, source in self._unsettled.items():
            if name not in kinds and frame[name].null_count() < frame.height:
                values = [text.strip() for text in frame[name].drop_nulls().unique()]
                given = [text for text in values if text.lower() not in MISSING]
                numeric = all(map(looks_numeric, given)) and (given or "-" not in values)
                kinds[name] = Wanted(source, "number" if numeric else "text")
        blank = {name: Wanted(source, "number") for name, source in self._unsettled.items()}
        return parse_numbers(frame, blank | kinds, report)

    def _labels(self, written: pl.Series, spellings: dict[str, str]) -> pl.Series:
        """Cleaned labels. Those that differ only in letter case take the commonest spelling."""
        written = written.cast(pl.String)
        names = {}
        for text, _ in written.drop_nulls().value_counts(sort=True).iter_rows():
            name = clean_label(text)
            names[text] = name and spellings.setdefault(name.lower(), name)
        labels = mapped(written, names.get)
        return labels.fill_null(self._empty_label) if self._empty_label else labels


def _choose_label(
    layout: Layout, form: TableFormat, label: str | None
) -> tuple[str | None, list[str]]:
    """The column to take the label from, and all that would give it away."""
    labels, telling = label_columns(layout.names, label)
    if not labels and isinstance(layout, Arff) and layout.is_nominal(layout.names[-1]):
        labels = telling = layout.names[-1:]  # Weka's convention
    # Of two label columns, one that names the attack says more than one that holds 0 or 1.
    named = (it for it in labels if it in form.empty_label or not layout.holds_numbers(it))
    return next(named, labels[0] if labels else None), telling


def _feature_sources(
    layout: Layout, form: TableFormat, keep: Collection[str], telling: list[str]
) -> dict[str, str]:
    """Each feature's name, and the file's name for it."""
    kept = {form.rename(snake_case(name)) for name in keep}
    sources: dict[str, str] = {}
    for source in layout.names:
        name = form.rename(snake_case(source))
        if source in telling or (name not in kept and _identifies(layout, source, name, form)):
            continue
        while name in sources or name in ("row", "label"):
            name += "_"
        sources[name] = source
    return sources


def _identifies(layout: Layout, source: str, name: str, form: TableFormat) -> bool:
    if name in form.identifiers or _IDENTIFIER.fullmatch(plain(name)):
        return True
    if layout.holds_numbers(source):
        return False
    values = layout.sample(source)[:20]
    # Most are enough, or one stray cell, such as "Total", would make a feature of the column.
    return 2 * sum(bool(canonical_address(it) or _DATE.match(it)) for it in values) > len(values)


def _feature(values: pl.Series, case: Callable[[str], str]) -> pl.Series:
    """Text without padding, or Float64 in which whatever is not finite is missing."""
    if values.dtype == pl.String:
        return mapped(values, lambda text: case(_category(text)) or None)
    values = values.cast(pl.Float64)
    total = values.sum()  # finite only if every value is, and much the quickest way to know
    if total - total == 0:  # type: ignore[operator]
        return values
    return values.set(~values.is_finite().fill_null(False), None)


def _category(text: str) -> str:
    text = tidy_text(text)
    # A spreadsheet saves these in capitals, which a model would take for other values.
    return text.lower() if text.lower() in ("true", "false") else text
