"""From the lines of one of a sensor's logs to valid records of protocol headers."""

import polars as pl

from tocsin.flows._flow_reader import find_columns
from tocsin.flows._formats.base import RecordFormat
from tocsin.flows._layouts.base import LineLayout, Wanted
from tocsin.flows._tally import count_ignored, ignore, reject
from tocsin.flows._tidy import tidied
from tocsin.flows._times import Clock
from tocsin.flows._values import canonical_addresses, mapped, protocol_name
from tocsin.flows.records import Batch
from tocsin.flows.report import ReadReport


class RecordReader:
    def __init__(self, form: RecordFormat, layout: LineLayout) -> None:
        self._form, self._layout, self._clock = form, layout, Clock()
        self._convert = form.converter()
        found = find_columns(form, layout.names)
        if layout.sparse:
            found = {key: found.get(key, it.spellings[0]) for key, it in form.columns.items()}
        self._absent = {
            key: pl.lit(None, pl.Float64 if column.kind == "number" else pl.String)
            for key, column in form.columns.items()
            if key not in found
        }
        wanted = {key: Wanted(source, form.columns[key].kind) for key, source in found.items()}
        for key, (source, kind) in wanted.items():
            if kind == "any" and not layout.sample(source):
                wanted[key] = Wanted(source, "text")
        layout.select(wanted)
        layout.start(midway=True)

    def read(self, block: bytes, report: ReadReport) -> list[Batch]:
        # A report must quote no line, which may hold what records leave out.
        own = ReadReport("", records=report.records)
        frames = [self._valid(frame, own) for frame in self._layout.parse(block, own)]
        if own.ignored:
            count_ignored(
                report, f"{self._form.kind} record with no time or address", own.ignored.total()
            )
        if own.malformed:
            report.malformed[f"unreadable {self._form.kind} record"] += own.malformed.total()
        return [self._batch(self._convert(frame)) for frame in frames if len(frame)]

    def finish(self) -> Batch:
        """The records that were waiting for a further line."""
        return self._batch(self._convert.finish())

    def _batch(self, rows: pl.DataFrame) -> Batch:
        return Batch(self._form.kind, tidied(self._form.kind, rows) if len(rows) else rows)

    def _valid(self, frame: pl.DataFrame, report: ReadReport) -> pl.DataFrame:
        frame = frame.with_columns(**self._absent)
        needed = pl.col("ts", *(("src_ip", "dst_ip") if self._form.needs_ends else ()))
        lacking = pl.any_horizontal(needed.is_null())
        frame = ignore(frame, pl.when(lacking).then(pl.lit("")), report)
        times = (key for key, column in self._form.columns.items() if column.kind == "any")
        frame = frame.with_columns(self._clock.parse(frame[key]).alias(key) for key in times)
        ends = [key for key in ("src_ip", "dst_ip") if key in frame]
        frame = frame.with_columns(canonical_addresses(frame[key]) for key in ends)
        if "proto" in frame:
            frame = frame.with_columns(mapped(frame["proto"], protocol_name))
        return reject(frame, frame.select(lacking).to_series(), "", report)
