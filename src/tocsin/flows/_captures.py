"""Captures as sources. Those given together share a meter, as a rotated capture must."""

from collections.abc import Collection, Iterator
from typing import BinaryIO, cast

import polars as pl

from tocsin.flows._sensor_faults import note_sensor_faults
from tocsin.flows._sources import Source
from tocsin.flows._streams import Stored, UnreadableError
from tocsin.flows.records import FLOWS, Batch
from tocsin.flows.report import ReadReport

# The meter takes these from here, because importing it just to recognise a file would load Numba.
# pcap's magic numbers -> time units in a second, bytes in a packet's header.
PCAP_VARIANTS = {0xA1B2C3D4: (10**6, 16), 0xA1B23C4D: (10**9, 16), 0xA1B2CD34: (10**6, 24)}
PCAPNG_SECTION = 0x0A0D0D0A


def is_capture(head: bytes) -> bool:
    """Whether an input that starts with these bytes (four are enough) is pcap or pcapng."""
    magics = (*PCAP_VARIANTS, PCAPNG_SECTION)
    return any(int.from_bytes(head[:4], order) in magics for order in ("big", "little"))


class CaptureRun:
    """Meters a list of captures in one go, and deals the flows out to each as it is read."""

    def __init__(self) -> None:
        self.sources: list[CaptureSource] = []
        self._batches: Iterator[tuple[ReadReport, Batch]] = iter(())
        self._waiting: tuple[ReadReport, Batch] | None = None  # a later capture's batch
        self._in_turn: object = None  # the call for which the meter can carry on

    def batches(
        self, source: "CaptureSource", kinds: Collection[str], statistics: bool
    ) -> Iterator[Batch]:
        """One capture's flows. Out of turn, the meter starts afresh from that capture."""
        from tocsin.flows.capture import read_capture

        index = self.sources.index(source)
        if self._in_turn != (index, kinds, statistics):
            # A thread that waits on a pipe could not be interrupted.
            ahead = all(it.rereadable for it in self.sources)
            streams = self._streams(index)
            self._batches = read_capture(streams, statistics=statistics, kinds=kinds, ahead=ahead)
            self._waiting = None
        self._in_turn = None  # in case the caller stops early
        while item := self._waiting or next(self._batches, None):
            report, batch = item
            if report is not source.report:
                self._waiting = item
                break
            self._waiting = None
            yield batch
        self._in_turn = (index + 1, kinds, statistics)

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

    def read(self, kinds: Collection[str], *, statistics: bool = False) -> Iterator[Batch]:
        count = 0
        for kind, rows in self._run.batches(self, kinds, statistics):
            if kind == FLOWS:
                if not count:
                    note_sensor_faults(rows, self.report)
                rows = rows.with_columns(row=pl.int_range(count, count + len(rows)))
                count += len(rows)
            if len(rows) and kind in kinds:
                yield Batch(kind, rows)
