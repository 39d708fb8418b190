"""From a layout's records to valid flows, by way of a format's conversion."""

from collections.abc import Iterator

import polars as pl

from tocsin.flows._formats.base import FlowFormat, Reading, RecordFormat
from tocsin.flows._labels import flow_labels, label_columns
from tocsin.flows._layouts.base import MISSING, Layout, Wanted, plain
from tocsin.flows._streams import UnreadableError
from tocsin.flows._tally import reject
from tocsin.flows._times import Clock
from tocsin.flows._values import canonical_addresses, mapped, protocol_name, truths
from tocsin.flows.report import ReadReport
from tocsin.flows.schema import FLOW_SCHEMA, STATES

_LARGEST = {
    "duration": 1e9,
    "src_port": 65535,
    "dst_port": 65535,
    **{
        f"{side}_{count}": 1e15  # leaves room to add thousands of them up in 64 bits
        for side in ("src", "dst")
        for count in ("packets", "bytes", "payload")
    },
}


def find_columns(form: FlowFormat | RecordFormat, names: list[str]) -> dict[str, str]:
    """The file's name for each of the format's columns that it has."""
    by_key = {plain(name): name for name in reversed(names)}
    found, exact = {}, set(names)
    for key, column in form.columns.items():
        matches = (
            it if it in exact else by_key[plain(it)]
            for it in column.spellings
            if plain(it) in by_key
        )
        if (source := next(matches, None)) is not None:
            found[key] = source
    return found


def lacking(needs: tuple[str, ...], found: dict[str, str]) -> list[str]:
    options = (need.split("|") for need in needs)
    return [keys[0] for keys in options if not any(key in found for key in keys)]


class FlowReader:
    kind = "flows"

    def __init__(self, form: FlowFormat, layout: Layout, label: str | None) -> None:
        self.layout = layout
        self.format = f"{form.name} {layout.name}"
        self._form, self.sensor = form, form.sensor
        self.combines = form.combine is not None  # so that a flow may take several records
        found = find_columns(form, layout.names)
        if absent := lacking(form.required, found):
            names = "; ".join(" or ".join(form.columns[key].spellings[:3]) for key in absent)
            raise UnreadableError(f"{form.name} records without the column {names}")
        if layout.sparse:
            found = {key: found.get(key, it.spellings[0]) for key, it in form.columns.items()}
        self._found = found
        wanted = {key: Wanted(source, form.columns[key].kind) for key, source in found.items()}
        # Text can still be parsed as a time, should the head not show how times are written.
        unseen = [
            key for key, it in wanted.items() if it.kind == "any" and not layout.sample(it.source)
        ]
        wanted |= {key: Wanted(found[key], "text") for key in unseen}
        labels, _ = label_columns(layout.names, label)
        if form.labels_are_final and label is None:
            labels = [name for name in labels if plain(name) == "label"]
        # nfdump has a field of that name for its own use.
        labels = [name for name in labels if label or layout.sample(name)[:1] != ["<none>"]]
        self._final = form.labels_are_final and label is None
        self._labels = [f"label_{index}" for index in range(len(labels))]
        self.labelled = bool(labels)
        wanted |= {key: Wanted(it, "text") for key, it in zip(self._labels, labels, strict=True)}
        layout.select(wanted)

    def begin(self, report: ReadReport) -> Reading:
        clock = Clock(self._form.day_first, serial_dates=self._form.writes_dates)
        return Reading(report, self.layout.name, clock, frozenset(self._found))

    def convert(self, frames: Iterator[pl.DataFrame], reading: Reading) -> Iterator[pl.DataFrame]:
        flows: Iterator[pl.DataFrame] = (self._convert(frame, reading) for frame in frames)
        if self._form.combine:
            flows = self._form.combine(flows)
        return (frame.select(*FLOW_SCHEMA, "row") for frame in flows)

    def _convert(self, frame: pl.DataFrame, reading: Reading) -> pl.DataFrame:
        form = self._form
        columns = {
            key: pl.lit(None, pl.Float64 if column.kind == "number" else pl.String)
            for key, column in form.columns.items()
            if key not in self._found
        }
        frame = frame.with_columns(**columns)
        tidied = [
            reading.clock.parse(frame[key]).alias(key) for key in ("ts", "end") if key in frame
        ]
        tidied.append(mapped(frame["proto"], protocol_name))
        if self._labels:
            given = [frame[key] for key in self._labels]
            tidied.append(
                (mapped(given[0], _text) if self._final else flow_labels(given)).alias("label")
            )
        frame = frame.with_columns(*tidied, written_ts=frame["ts"], written_proto=frame["proto"])
        return self._validate(form.convert(frame, reading), reading.report)

    def _validate(self, frame: pl.DataFrame, report: ReadReport) -> pl.DataFrame:
        for key in ("src_ip", "dst_ip"):
            written = frame[key]
            addresses = canonical_addresses(written.cast(pl.String))
            frame = frame.with_columns(addresses)
            if addresses.has_nulls():
                cause = f"{self._found.get(key, key)} is not an IP address"
                frame = reject(frame, addresses.is_null(), cause, report, written)
        for key, what in (("ts", "a time"), ("proto", "a protocol")):
            if frame[key].has_nulls():
                written = frame[f"written_{key}"]
                faulty = frame[key].is_null()
                if key == "ts" and self._form.times_optional:
                    faulty &= written.is_not_null()
                cause = f"{self._found.get(key, key)} is not {what}"
                frame = reject(frame, faulty, cause, report, written)
        frame = self._check_ranges(frame, report)

        spellings = {"state": _state, "service": _service}
        frame = frame.with_columns(
            *(mapped(frame[key], function) for key, function in spellings.items() if key in frame),
            *(truths(frame[key]) for key in ("src_local", "dst_local") if key in frame),
        )
        if "uid" in frame and str(frame["uid"].first()).strip() != str(frame["uid"].first()):
            frame = frame.with_columns(pl.col("uid").str.strip_chars())
        defaults = {"sensor": self.sensor}
        return frame.select(
            *(
                pl.col(key).cast(dtype)
                if key in frame
                else pl.lit(defaults.get(key), dtype).alias(key)
                for key, dtype in FLOW_SCHEMA.items()
            ),
            "row",
            *self._form.extras,
        )

    def _check_ranges(self, frame: pl.DataFrame, report: ReadReport) -> pl.DataFrame:
        for key, largest in _LARGEST.items():
            if key not in frame:
                continue
            if not frame[key].dtype.is_numeric():
                frame = frame.with_columns(pl.col(key).cast(pl.Float64, strict=False))
            if frame[key].dtype.is_float() and frame[key].is_nan().any():
                frame = frame.with_columns(pl.col(key).fill_nan(None))  # how pandas writes "unset"
            values = frame[key]
            low, high = values.min(), values.max()
            if low is not None and (low < 0 or high > largest):  # type: ignore[operator]
                cause = f"{self._found.get(key, key)} is out of range"
                frame = reject(frame, ~values.is_between(0, largest), cause, report, values)
        return frame


def _text(text: str) -> str | None:
    return str(text).strip() or None


def _state(text: str) -> str | None:
    state = str(text).strip().upper()
    return state if state in STATES else None


def _service(text: str) -> str | None:
    service = str(text).strip().lower()
    return None if service in MISSING else service
