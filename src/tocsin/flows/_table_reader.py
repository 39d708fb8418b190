"""From a layout's records to a table of features and a label."""

import re
from collections.abc import Collection, Iterator

import polars as pl

from tocsin.flows._formats import TABLE_FORMATS
from tocsin.flows._formats.base import Reading, TableFormat
from tocsin.flows._labels import clean_label, label_columns
from tocsin.flows._layouts.arff import Arff
from tocsin.flows._layouts.base import Layout, Wanted, plain
from tocsin.flows._streams import UnreadableError, UnrecognisedError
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
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T]\d|$)")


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
        labels, telling = label_columns(layout.names, label)
        if not labels and isinstance(layout, Arff) and layout.is_nominal(layout.names[-1]):
            labels = telling = layout.names[-1:]  # Weka's convention
        # Of two label columns, one that names the attack says more than one that holds 0 or 1.
        named = (name for name in labels if name in form.empty_label or _is_text(layout, name))
        chosen = next(named, labels[0] if labels else None)
        self.labelled = chosen is not None
        self._empty_label = form.empty_label.get(chosen or "")

        kept = {form.rename(snake_case(name)) for name in keep}
        wanted: dict[str, Wanted] = {}
        self.left_out: list[str] = []
        for source in layout.names:
            name = form.rename(snake_case(source))
            if source == chosen:
                continue
            if source in telling or (name not in kept and _identifies(layout, source, name, form)):
                self.left_out.append(source)
                continue
            while name in wanted or name in ("row", "label"):
                name += "_"
            wanted[name] = Wanted(source, "any")
        self._features = list(wanted)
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
        for frame in frames:
            columns = [_feature(frame[name]) for name in self._features]
            columns.append(frame["row"])
            if self.labelled:
                labels = mapped(frame["label"].cast(pl.String), clean_label)
                columns.append(labels.fill_null(self._empty_label) if self._empty_label else labels)
            yield pl.DataFrame(columns)


def _is_text(layout: Layout, source: str) -> bool:
    return not layout.holds_numbers(source)


def _identifies(layout: Layout, source: str, name: str, form: TableFormat) -> bool:
    if name in form.identifiers or _IDENTIFIER.fullmatch(plain(name)):
        return True
    if layout.holds_numbers(source):
        return False
    values = layout.sample(source)[:20]
    return bool(values) and all(canonical_address(it) or _DATE.match(it) for it in values)


def _feature(values: pl.Series) -> pl.Series:
    """Text without padding, or Float64 in which whatever is not finite is missing."""
    if values.dtype == pl.String:
        return mapped(values, lambda text: text.strip() or None)
    values = values.cast(pl.Float64)
    total = values.sum()  # finite only if every value is, and much the quickest way to know
    if total - total == 0:  # type: ignore[operator]
        return values
    return values.set(~values.is_finite().fill_null(False), None)
