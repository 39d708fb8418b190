"""A capture or a log that comes through a pipe, and so can be read only once."""

import math
import threading
import time
from contextlib import closing
from pathlib import Path

import polars as pl

from tocsin.detection.inputs import as_records
from tocsin.errors import InputError
from tocsin.flows import LineParser, ReadReport, Stream, decompressed, is_capture
from tocsin.flows.capture import Meter
from tocsin.flows.records import EVERYTHING, FLOWS, Batch
from tocsin.watch._contents import BLOCK_BYTES, Contents, beginning, up_to_last_line
from tocsin.watch._logs import BATCH_FLOWS, BATCH_SECONDS
from tocsin.watch._stats import Stats

MAX_BUFFERED = 128 << 20  # bytes; then the writer has to wait
_PIECE_BYTES = 1 << 16
_MAGIC_BYTES = 4


def is_stream(name: str) -> bool:
    """Whether an input is stdin, a named pipe or a capture file."""
    path = Path(name)
    if name == "-":
        return True
    if not path.is_file():
        return path.exists() and not path.is_dir()
    with closing(Contents(path)) as contents:
        return is_capture(contents.at(0, _MAGIC_BYTES))


class _Buffer:
    """Keeps a pipe empty while flows are being judged, so that the sensor drops no packets."""

    def __init__(self, source: int | str) -> None:
        self.fault: str | None = None
        self._data, self._closed = bytearray(), False
        self._changed = threading.Condition()
        threading.Thread(target=self._fill, args=[source], daemon=True).start()

    def __len__(self) -> int:
        return len(self._data)

    @property
    def spent(self) -> bool:
        return self._closed and not self._data

    def take(self) -> bytes:
        with self._changed:
            piece = bytes(self._data[:BLOCK_BYTES])
            del self._data[:BLOCK_BYTES]
            self._changed.notify()
        return piece

    def _fill(self, source: int | str) -> None:
        try:
            # Not sys.stdin, whose lock a waiting thread must not hold when Python exits.
            with open(source, "rb", closefd=source != 0) as file:
                stream = decompressed(Stream(file))
                while piece := stream.read(_PIECE_BYTES):
                    with self._changed:
                        self._changed.wait_for(lambda: len(self) < MAX_BUFFERED)
                        self._data += piece
        except (OSError, EOFError) as error:
            self.fault = getattr(error, "strerror", None) or str(error)
        finally:
            self._closed = True


class Pipe:
    def __init__(self, name: str, stats: Stats) -> None:
        self.name = "stdin" if name == "-" else name
        self.ended = False
        self._stats = stats
        self._buffer = _Buffer(0 if name == "-" else name)
        self._format: _Packets | _Lines | None = None
        self._head = b""

    @property
    def behind(self) -> bool:
        return not self.ended and (len(self._buffer) > BLOCK_BYTES or self._buffer.spent)

    def read(self) -> list[Batch]:
        deadline = time.monotonic() + BATCH_SECONDS
        while not self.ended and (piece := self._buffer.take()):
            if not self._feed(piece):
                return self._end()
            full = self._format and self._format.full
            if full or len(piece) < BLOCK_BYTES or time.monotonic() > deadline:
                break
        if self._buffer.spent and not self.ended:
            return self._end()
        return self._take(waited=len(self._buffer) == 0)

    def stop(self) -> list[Batch]:
        """Take what has arrived, and end the open flows, since none of it will come again."""
        if self.ended:
            return []
        # Counted beforehand, because the writer may go on filling the buffer.
        for _ in range(math.ceil(len(self._buffer) / BLOCK_BYTES)):
            self._feed(self._buffer.take())
        return self._end() if self._format else []

    def _feed(self, piece: bytes) -> bool:
        """Returns whether it is worth going on. The first pieces wait until they show a format."""
        if self._format is None:
            piece = self._head = self._head + piece
            if len(piece) >= _MAGIC_BYTES and is_capture(piece):
                self._format = _Packets(self.name, self._stats)
            elif beginning(piece) or len(piece) > BLOCK_BYTES:
                self._format = _Lines(
                    LineParser(self.name, up_to_last_line(piece) or piece, kinds=EVERYTHING),
                    self._stats,
                )
            else:
                return True
        return self._format.feed(piece)

    def _end(self) -> list[Batch]:
        if self._format is None:
            self._feed(b"\n")
        if self._format is None:
            cause = self._buffer.fault or "ended without a capture or a flow record"
            raise InputError(f"{self.name}: {cause}")
        if self._buffer.fault:
            self._stats.fail(self.name, self._buffer.fault)
        self._format.end()
        flows = self._take(waited=False)
        self.ended = True
        return flows

    def _take(self, *, waited: bool) -> list[Batch]:
        if self.ended or self._format is None:
            return []
        batches = [it for it in self._format.take(waited=waited) if len(it.rows)]
        if any(it.kind == FLOWS or not self._stats.flows for it in batches):
            self._stats.heard[self.name] = time.monotonic()
        return [Batch(kind, as_records(rows, self.name)) for kind, rows in batches]


class _Packets:
    def __init__(self, name: str, stats: Stats) -> None:
        self._stats, self._report = stats, ReadReport(name)
        self._meter = Meter(kinds=EVERYTHING)
        self._meter.begin(self._report)
        self._packets = self._flows = self._evicted = 0
        self._fed = 0.0  # when the last packet came, by this machine's clock
        self._clock = 0.0  # and by the capture's

    @property
    def full(self) -> bool:
        return self._meter.waiting >= BATCH_FLOWS

    def feed(self, piece: bytes) -> bool:
        self._meter.feed(piece)
        self._fed, self._clock = time.monotonic(), self._meter.clock
        return not self._report.failure

    def end(self) -> None:
        self._meter.end()
        self._meter.flush()

    def take(self, *, waited: bool) -> list[Batch]:
        if waited and self._clock:  # on a quiet link no packet comes to move the meter's clock
            self._meter.expire(self._clock + time.monotonic() - self._fed)
        batches = [batch for _, batch in self._meter.take_batches()]
        for place, (kind, flows) in enumerate(batches):
            if kind == FLOWS:
                first, self._flows = self._flows, self._flows + len(flows)
                batches[place] = Batch(
                    kind, flows.with_columns(row=pl.int_range(first, self._flows))
                )
        self._stats.absorb(self._report, self._report.records - self._packets)
        self._stats.evicted += self._meter.evicted - self._evicted
        self._packets, self._evicted = self._report.records, self._meter.evicted
        return batches


class _Lines:
    def __init__(self, parser: LineParser, stats: Stats) -> None:
        self._parser, self._stats = parser, stats
        self._text = bytearray()

    @property
    def full(self) -> bool:
        return len(self._text) >= 4 * BLOCK_BYTES

    def feed(self, piece: bytes) -> bool:
        self._text += piece
        return True

    def end(self) -> None:
        if self._text:
            self._text += b"\n"

    def take(self, *, waited: bool) -> list[Batch]:
        text, report = bytes(self._text), self._parser.report
        # The parser refuses a line that is too long, which is better than waiting for its end.
        lines = up_to_last_line(text) or (text if len(text) > BLOCK_BYTES else b"")
        del self._text[: len(lines)]
        before = report.records
        flows = self._parser.parse(lines)
        self._stats.absorb(report, report.records - before)
        return [*self._parser.take_records(), Batch(FLOWS, flows)]
