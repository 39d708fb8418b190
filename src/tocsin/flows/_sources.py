"""One opened input, read in batches."""

from collections.abc import Generator, Iterator
from copy import deepcopy
from typing import Literal

import polars as pl

from tocsin.errors import InputError
from tocsin.flows._flow_reader import FlowReader
from tocsin.flows._sensor_faults import note_sensor_faults
from tocsin.flows._streams import Stored, UnreadableError
from tocsin.flows._table_reader import TableReader
from tocsin.flows._tally import warn
from tocsin.flows.limits import BATCH_CELLS, BATCH_ROWS
from tocsin.flows.report import ReadReport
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

    def batches(self, *, statistics: bool = False) -> Iterator[pl.DataFrame]:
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

    def batches(self, *, statistics: bool = False) -> Iterator[pl.DataFrame]:
        self._restart()
        self.reading = self.reader.begin(self.report)
        try:
            for batch in self.reader.convert(self._records(), self.reading):
                if self.kind == "flows" and not (self.report.flows or self._stored.midway):
                    note_sensor_faults(batch, self.report)
                self.report.flows += batch.height
                if batch.height:
                    yield batch
        except UnreadableError as error:
            self.report.failure = str(error)

    def _records(self) -> Iterator[pl.DataFrame]:
        """The layout's batches. A file's next one is parsed while this one is being used."""
        batches = self._gathered()
        for batch, parsed in one_ahead(batches, 2) if self.reads_ahead else batches:
            self.report.records, self.report.failure = parsed.records, parsed.failure
            for cause, count in parsed.malformed.items():
                self.report.malformed[cause] = count
            for message in parsed.warnings:
                warn(self.report, message)
            if batch.height:
                yield batch

    def _gathered(self) -> Generator[tuple[pl.DataFrame, ReadReport], None, None]:
        """Frames joined to a size that converts efficiently, each with the account so far."""
        parsed = ReadReport(self.name)
        frames: list[pl.DataFrame] = []
        # Pairing records has a cost for each batch. Otherwise larger ones only take more memory.
        pairs = isinstance(self.reader, FlowReader) and self.reader.combines
        rows, most = 0, BATCH_ROWS if pairs else BATCH_ROWS // 2
        try:
            with self._stored.open() as stream:
                for frame in self.reader.layout.frames(stream, parsed):
                    frames.append(frame)
                    rows += frame.height
                    if rows + frame.height > min(most, BATCH_CELLS // frame.width):
                        yield pl.concat(frames, how="vertical_relaxed"), deepcopy(parsed)
                        frames, rows = [], 0
        except UnreadableError as error:
            parsed.failure = str(error)
        yield pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame(), parsed
