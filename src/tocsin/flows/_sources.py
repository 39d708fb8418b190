"""One opened input, read in batches."""

from collections.abc import Collection, Generator, Iterator
from copy import deepcopy
from typing import Literal

import polars as pl

from tocsin.errors import InputError
from tocsin.flows._flow_reader import FlowReader
from tocsin.flows._sensor_faults import note_sensor_faults
from tocsin.flows._sifting import Sifted
from tocsin.flows._streams import Stored, UnreadableError
from tocsin.flows._table_reader import TableReader
from tocsin.flows._tally import warn
from tocsin.flows.limits import BATCH_CELLS, BATCH_ROWS
from tocsin.flows.records import FLOWS, KINDS, Batch
from tocsin.flows.report import ReadReport
from tocsin.flows.schema import OPEN_SENSOR
from tocsin.threads import one_ahead


class Source:
    """A recognised input.

    Attributes
    ----------
    name : the path as given, or `stdin`
    kind : "flows" or "table"
    labelled : whether it has a label column
    report : what became of its records; filled in while `batches` runs, afresh each time
    """

    kind: Literal["flows", "table"] = "flows"
    labelled = False
    precedence = KINDS.index(FLOWS)  # it is read before the sources with a higher one

    def __init__(self, name: str, stored: Stored, format: str) -> None:
        self.name = name
        self.report = ReadReport(name, format)
        self._stored = stored
        self._started = False

    @property
    def size(self) -> int | None:
        """Stored bytes, or None for a pipe."""
        return self._stored.size

    @property
    def position(self) -> int:
        """Stored bytes read so far."""
        return self._stored.position

    @property
    def rereadable(self) -> bool:
        """Whether `batches` may be called again, which a pipe does not allow."""
        return self._stored.rereadable

    def batches(self, *, statistics: bool = False) -> Iterator[pl.DataFrame]:
        """Yield the records, never an empty batch. Damage ends them and sets `report.failure`.

        Flows come as the flow schema and `row`, with the packet statistics if they are asked for
        and the input is a capture. A table comes as its features, `row`, and `label` if labelled.
        """
        return (batch.rows for batch in self.read((FLOWS,), statistics=statistics))

    def read(self, kinds: Collection[str], *, statistics: bool = False) -> Iterator[Batch]:
        """Like `batches`, for records of these kinds. A table's rows pass for flows."""
        raise NotImplementedError

    def _restart(self) -> None:
        if self._started and not self.rereadable:
            raise InputError(f"{self.name}: a pipe cannot be read twice")
        self._started = True
        # In place, because callers hold on to the report.
        vars(self.report).update(vars(ReadReport(self.name, self.report.format)))


class BrokenSource(Source):
    """A file in a folder that may hold flows but cannot be read, which must not go unnoticed."""

    def __init__(self, name: str, stored: Stored, cause: str) -> None:
        super().__init__(name, stored, "")
        self.report.failure = cause

    def read(self, kinds: Collection[str], *, statistics: bool = False) -> Iterator[Batch]:
        return iter(())


class RecordSource(Source):
    """A log or a table."""

    def __init__(self, name: str, stored: Stored, reader: FlowReader | TableReader) -> None:
        super().__init__(name, stored, reader.format)
        self.kind = "table" if isinstance(reader, TableReader) else "flows"
        self.labelled = reader.labelled
        self.reader = reader
        self.first_names = reader.layout.names
        self.reads_ahead = self.rereadable  # a thread that waits on a pipe could not be interrupted
        self.sifted = reader.layout if isinstance(reader.layout, Sifted) else None
        if self.sifted:
            is_open = isinstance(reader, FlowReader) and reader.sensor == OPEN_SENSOR
            self.precedence = self.sifted.precedence - is_open

    def read(self, kinds: Collection[str], *, statistics: bool = False) -> Iterator[Batch]:
        self._restart()
        self.reading = self.reader.begin(self.report)
        if self.sifted:
            self.sifted.kinds = kinds
        try:
            if not self.sifted:
                yield from self._converted((frame for frame, _ in self._parsed()), kinds)
                return
            for frame, others in self._parsed():
                yield from others
                yield from self._converted(iter([frame]), kinds)
        except UnreadableError as error:
            self.report.failure = str(error)

    def _converted(self, frames: Iterator[pl.DataFrame], kinds: Collection[str]) -> Iterator[Batch]:
        for batch in self.reader.convert((it for it in frames if it.height), self.reading):
            if self.kind == "flows" and not (self.report.flows or self._stored.midway):
                note_sensor_faults(batch, self.report)
            self.report.flows += batch.height
            if batch.height and FLOWS in kinds:
                yield Batch(FLOWS, batch)

    def _parsed(self) -> Iterator[tuple[pl.DataFrame, list[Batch]]]:
        """The layout's batches. A file's next one is parsed while this one is being used."""
        batches, report = self._gathered(), self.report
        for batch, others, parsed in one_ahead(batches, 2) if self.reads_ahead else batches:
            report.records, report.headers = parsed.records, parsed.headers
            report.failure = parsed.failure
            dict.update(report.malformed, parsed.malformed)
            dict.update(report.ignored, parsed.ignored)
            for message in parsed.warnings:
                warn(report, message)
            yield batch, others

    def _gathered(self) -> Generator[tuple[pl.DataFrame, list[Batch], ReadReport], None, None]:
        """Frames joined to a size that converts efficiently, each with the account so far."""
        parsed, sifted = ReadReport(self.name), self.sifted
        frames: list[pl.DataFrame] = []

        def gathered(*, last: bool) -> tuple[pl.DataFrame, list[Batch], ReadReport]:
            flows = pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame()
            frames.clear()
            return flows, sifted.take(parsed, last=last) if sifted else [], deepcopy(parsed)

        # Pairing records has a cost for each batch. Otherwise larger ones only take more memory.
        pairs = isinstance(self.reader, FlowReader) and self.reader.combines
        most = BATCH_ROWS if pairs else BATCH_ROWS // 2
        try:
            with self._stored.open() as stream:
                for frame in self.reader.layout.frames(stream, parsed):
                    frames += [frame] if frame.width else []
                    rows = sum(map(len, frames)) + frame.height + (sifted.waiting if sifted else 0)
                    if rows > min(most, BATCH_CELLS // max(frame.width, 1)):
                        yield gathered(last=False)
        except UnreadableError as error:
            parsed.failure = str(error)
        yield gathered(last=True)
