"""Captures as sources. Those given together share a meter, as a rotated capture must."""

import re
from collections.abc import Iterator
from typing import BinaryIO, cast

import polars as pl

from tocsin.flows._sensor_faults import note_sensor_faults
from tocsin.flows._sources import Source
from tocsin.flows._streams import Stored, UnreadableError
from tocsin.flows.report import ReadReport

# pcap in either byte order and any variant, and pcapng. Asking the meter would import Numba.
CAPTURE_MAGIC = re.compile(rb"\xa1\xb2..|..\xb2\xa1|\x0a\x0d\x0d\x0a", re.S)


class CaptureRun:
    """Meters a list of captures in one go, and deals the flows out to each as it is read."""

    def __init__(self) -> None:
        self.sources: list[CaptureSource] = []
        self._batches: Iterator[tuple[ReadReport, pl.DataFrame]] = iter(())
        self._waiting: tuple[ReadReport, pl.DataFrame] | None = None
        self._expected: tuple[int, bool] | None = None

    def batches(self, source: "CaptureSource", statistics: bool) -> Iterator[pl.DataFrame]:
        from tocsin.flows.capture import read_capture

        index = self.sources.index(source)
        if self._expected != (index, statistics):
            self._batches = read_capture(self._streams(index), statistics=statistics)
            self._waiting = None
        self._expected = None
        while item := self._waiting or next(self._batches, None):
            self._waiting = None
            if item[0] is not source.report:
                self._waiting = item
                break
            yield item[1]
        self._expected = (index + 1, statistics)

    def _streams(self, first: int) -> Iterator[tuple[BinaryIO, ReadReport]]:
        for source in self.sources[first:]:
            source._restart()
            try:
                with source._stored.open() as stream:
                    yield cast(BinaryIO, stream), source.report
            except UnreadableError as error:
                source.report.failure = str(error)


class CaptureSource(Source):
    """A flow still open when its file ends comes with the next capture's: read them in order."""

    def __init__(self, name: str, stored: Stored, run: CaptureRun) -> None:
        super().__init__(name, stored, "capture")
        self._run = run
        run.sources.append(self)

    def batches(self, *, statistics: bool = False) -> Iterator[pl.DataFrame]:
        rows = 0
        for batch in self._run.batches(self, statistics):
            if not rows:
                note_sensor_faults(batch, self.report)
            if batch.height:
                yield batch.with_columns(row=pl.int_range(rows, rows + batch.height))
                rows += batch.height
