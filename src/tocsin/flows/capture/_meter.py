"""The meter: runs the stages over one capture after another, and keeps their accounts."""

import secrets
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from tocsin.flows.capture import _decode, _services, _tcp
from tocsin.flows.capture._columns import to_frame
from tocsin.flows.capture._container import FRAMES_AT_ONCE, Container
from tocsin.flows.capture._layout import FLOW, FLUSH, PACKET, SECOND, SIDE, TICK
from tocsin.flows.capture._statistics import FIGURES, STATISTICS_SCHEMA
from tocsin.flows.capture._table import CONTROL, MAX_DISORDER, WHEEL, Flows
from tocsin.flows.capture._track import Rules, track
from tocsin.flows.report import ReadReport
from tocsin.flows.schema import FLOW_SCHEMA

MAX_OPEN_FLOWS = 1_000_000
STEPS_BACK = "steps back in time"  # how the warning of such a capture begins
_ENDED_AT_ONCE = 62_500


def _allocate(flows: int, statistics: bool) -> Flows:
    figures = np.zeros((flows, 2 * FIGURES if statistics else 0))
    return Flows(np.zeros(flows, FLOW), np.zeros(2 * flows, SIDE), figures)


class Meter:
    """Turns capture bytes into flows as they arrive, in pieces of any size.

        meter = Meter()
        meter.begin(ReadReport("-"))
        while data := pipe.read1():
            meter.feed(data)
            flows = meter.take()
        meter.end()
        meter.flush()
        flows = meter.take()

    Flows stay open from one capture to the next, so rotated files give whole connections. The
    flows and their order do not depend on how the bytes were cut up.
    """

    def __init__(self, *, statistics: bool = False, max_open_flows: int = MAX_OPEN_FLOWS) -> None:
        if max_open_flows < 1:
            raise ValueError("max_open_flows must be at least 1")
        self.schema = pl.Schema({**FLOW_SCHEMA, **(STATISTICS_SCHEMA if statistics else {})})
        self._table = _allocate(max_open_flows + 1, statistics)
        self._ended = _allocate(_ENDED_AT_ONCE, statistics)
        self._buckets = np.zeros(1 << max_open_flows.bit_length(), np.int32)
        self._timers = np.zeros((WHEEL + max_open_flows + 1, 2), np.int32)
        self._timers[:WHEEL] = np.arange(WHEEL)[:, None]  # empty rings
        self._free = np.zeros(max_open_flows, np.int32)
        self._rules = Rules(_tcp.transitions(), _services.port_traits(), _services.rules())
        self._controls = np.zeros(1, CONTROL)
        self._control = self._controls[0]
        self._control["seed"] = secrets.randbits(63) | 1  # so that no sender can aim at one bucket
        self._packets = np.empty(FRAMES_AT_ONCE * _decode.RECORDS_PER_FRAME, PACKET)
        self._outcomes = np.zeros(len(_decode.OUTCOMES), np.int64)
        self._container: Container | None = None
        self._credited = ReadReport("")  # of the latest capture that held a packet
        self._ready: list[tuple[ReadReport, pl.DataFrame]] = []

    @property
    def clock(self) -> float:
        """The time that the meter has reached, in seconds since 1970; 0 before any packet."""
        return int(self._control["now"]) / SECOND

    @property
    def open_flows(self) -> int:
        return int(self._control["open"])

    @property
    def evicted(self) -> int:
        """How many of this capture's flows were ended early, at the limit of open flows."""
        return int(self._control["evicted"])

    @property
    def waiting(self) -> int:
        """How many flows have ended and not been taken."""
        return int(self._control["ended"]) + sum(len(frame) for _, frame in self._ready)

    def begin(self, report: ReadReport) -> None:
        """Start on a capture, whose file header comes next. `report` is kept up to date."""
        self.end()
        report.unit = "packets"
        self._control["evicted"] = self._control["rewinds"] = 0
        self._container = Container(report)

    def feed(self, data: bytes) -> None:
        """Take the capture's next bytes. They are dropped once its report has a `failure`."""
        container, rest = self._current(), memoryview(data)
        while rest and not container.report.failure:
            space = container.space()
            size = min(len(space), len(rest))
            space[:size], rest = rest[:size], rest[size:]
            self._digest(size)

    def read(self, stream: BinaryIO) -> bool:
        """Like `feed`, for one read from a stream, with no copy. False when no more is to come."""
        container = self._current()
        # A buffered `readinto` waits until it is full, and loses what it has if the stream fails.
        source: Any = stream
        size = getattr(source, "readinto1", source.readinto)(container.space())
        self._digest(size)
        return size > 0 and not container.report.failure

    def expire(self, now: float) -> None:
        """Let time pass without packets: end the flows that timed out a second or more before.

        `now` is on the capture's clock: on a quiet link, `clock` plus the time spent waiting.
        """
        if now > self.clock:
            self._signal(TICK, round(now * SECOND))

    def end(self, *, cut: bool = False) -> None:
        """Finish the capture's report, with a warning if it is cut off. Its flows stay open."""
        container, self._container = self._container, None
        if container is None:
            return
        container.close(cut=cut)
        report = container.report
        snapped = report.ignored[_decode.IGNORED[_decode.SNAPPED]]
        limit, disorder = len(self._table.records) - 1, MAX_DISORDER // SECOND
        for count, note in (
            (snapped, "the snap length is too short to show the addresses of {:,} packets"),
            (container.untimed, "{:,} packets with an impossible time took the one before them"),
            (self._control["evicted"], f"at the limit of {limit:,} open flows, {{:,}} ended early"),
            (self._control["rewinds"], f"{STEPS_BACK} of over {disorder} s: {{:,}}"),
        ):
            if count:
                report.warnings.append(note.format(count))

    def flush(self) -> None:
        """End every open flow."""
        self._signal(FLUSH, int(self._control["now"]))

    def take(self) -> pl.DataFrame:
        """The flows that have ended since the last call."""
        frames = [frame for _, frame in self.take_by_capture()]
        return pl.concat(frames) if frames else self.schema.to_frame()

    def take_by_capture(self) -> list[tuple[ReadReport, pl.DataFrame]]:
        """Like `take`, with the flows set apart by the capture during which they ended."""
        self._collect()
        ready, self._ready = self._ready, []
        runs = (list(run) for _, run in groupby(ready, key=lambda item: id(item[0])))
        return [(run[0][0], pl.concat(frame for _, frame in run)) for run in runs]

    def _current(self) -> Container:
        if self._container is None:
            raise RuntimeError("begin() must come before a capture's bytes")
        return self._container

    def _digest(self, written: int) -> None:
        container = self._current()
        for frames in container.frames(written):
            count = _decode.decode(
                container.data,
                frames,
                _decode.LINK_LAYERS,
                _decode.ICMP_COUNTERPARTS,
                self._packets,
                self._outcomes,
            )
            if count and self._credited is not container.report:
                self._hand_over(container.report, int(self._packets["time"][0]))
            self._track(self._packets[:count])
        self._account(container.report)

    def _account(self, report: ReadReport) -> None:
        """Move the kernels' counts of packets that gave no flow into the report."""
        for outcome, count in enumerate(self._outcomes.tolist()):
            if count and outcome in _decode.IGNORED:
                report.ignored[_decode.IGNORED[outcome]] += count
            elif count and outcome in _decode.MALFORMED:
                report.malformed[_decode.MALFORMED[outcome]] += count
        self._outcomes[:] = 0
        if self._control["absorbed"]:
            cause = "later fragment of a tunnel packet that is already counted"
            report.ignored[cause] += int(self._control["absorbed"])
            self._control["absorbed"] = 0

    def _hand_over(self, report: ReadReport, start: int) -> None:
        """Leave with the last capture those flows that the one starting now cannot continue."""
        self._signal(FLUSH if start < self._control["now"] - SECOND else TICK, start)
        self._collect()
        self._credited = report

    def _signal(self, role: int, time: int) -> None:
        signal = np.zeros(1, PACKET)
        signal["role"], signal["time"] = role, time
        self._track(signal)

    def _track(self, packets: np.ndarray) -> None:
        """Run the packets through the table, emptying the buffer of ended flows when it fills."""
        state = (
            self._controls,
            self._table,
            self._buckets,
            self._timers,
            self._free,
            self._rules,
            self._ended,
        )
        while (taken := track(packets, *state)) < len(packets):
            self._collect()
            packets = packets[taken:]

    def _collect(self) -> None:
        """Empty the buffer of ended flows."""
        count, self._control["ended"] = int(self._control["ended"]), 0
        if count:
            self._credited.flows += count
            self._ready.append((self._credited, to_frame(self._ended, count)))


def read_capture(
    streams: Iterable[tuple[BinaryIO, ReadReport]],
    *,
    statistics: bool = False,
    batch_rows: int = _ENDED_AT_ONCE,
) -> Iterator[tuple[ReadReport, pl.DataFrame]]:
    """Meter decompressed captures in turn, as one recording where their times follow on.

    Each batch comes with the report of the capture during which its flows ended, in the captures'
    order. A capture that cannot be read to its end has a `failure`, and the next one is read.
    """
    meter = Meter(statistics=statistics)

    def batches() -> Iterator[tuple[ReadReport, pl.DataFrame]]:
        for report, frame in meter.take_by_capture():
            for batch in frame.iter_slices(batch_rows):
                yield report, batch

    for stream, report in streams:
        meter.begin(report)
        try:
            while meter.read(stream):
                if meter.waiting >= 0.8 * batch_rows:  # a full one would leave a sliver over
                    yield from batches()
        except EOFError:  # how a decompressor says that its input stops short
            meter.end(cut=True)
        except OSError as error:
            report.failure = error.strerror or str(error)
        meter.end()
    meter.flush()
    yield from batches()
