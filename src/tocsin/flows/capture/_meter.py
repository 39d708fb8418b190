"""The meter: runs the stages over one capture after another, and keeps their accounts."""

import secrets
from collections.abc import Collection, Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
import polars as pl

from tocsin.flows.capture import _decode, _services, _tcp
from tocsin.flows.capture._columns import to_frame
from tocsin.flows.capture._container import FRAMES_AT_ONCE, Container
from tocsin.flows.capture._layout import FLOW, FLUSH, PACKET, SECOND, SIDE, TICK
from tocsin.flows.capture._statistics import FIGURES, STATISTICS_SCHEMA
from tocsin.flows.capture._table import CONTROL, MAX_DISORDER, WHEEL, Flows
from tocsin.flows.capture._track import Rules, track
from tocsin.flows.records import FLOWS, Batch
from tocsin.flows.report import ReadReport
from tocsin.flows.schema import FLOW_SCHEMA
from tocsin.threads import one_ahead

if TYPE_CHECKING:
    from tocsin.flows.capture._dissect import Written

MAX_OPEN_FLOWS = 1_000_000
STEPS_BACK = "steps back in time"  # how the warning of such a capture begins
_ENDED_AT_ONCE = 62_500


def _allocate(flows: int, statistics: bool) -> Flows:
    figures = np.zeros((flows, 2 * FIGURES if statistics else 0))
    return Flows(np.zeros(flows, FLOW), np.zeros(2 * flows, SIDE), figures)


class _Harvest(NamedTuple):
    report: ReadReport
    written: list["Written"]
    numbers: np.ndarray  # of the flows that have ended
    flows: pl.DataFrame | None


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

    Given `kinds` of record, it also parses payloads, and `take_batches` gives those records.
    """

    def __init__(
        self,
        *,
        statistics: bool = False,
        max_open_flows: int = MAX_OPEN_FLOWS,
        kinds: Collection[str] = (),
    ) -> None:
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
        self._ready: list[_Harvest] = []
        self._dissector = self._recorder = None
        if set(kinds) - {FLOWS}:
            from tocsin.flows.capture._dissect import Dissector
            from tocsin.flows.capture._recorder import Recorder

            self._recorder = Recorder(kinds)
            self._dissector = Dissector(self._table.records, self._recorder.wanted)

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
        """About how many flows have ended, or records have been made, and not been taken."""
        records = self._dissector.waiting if self._dissector else 0
        return int(self._control["ended"]) + records + sum(len(it.numbers) for it in self._ready)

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
        frames = [rows for _, (kind, rows) in self.take_batches() if kind == FLOWS]
        return pl.concat(frames) if frames else self.schema.to_frame()

    def take_batches(self) -> list[tuple[ReadReport, Batch]]:
        """Flows and records, each with the report of the capture during which they ended.

        A record comes before its own flow, and a DNS answer before the flows that it led to.
        """
        return list(self.finished(self.harvest()))

    def harvest(self) -> list[_Harvest]:
        """The first half of `take_batches`. Another thread may do the second, with `finished`."""
        self._collect()
        ready, self._ready = self._ready, []
        return ready

    def finished(self, harvests: Iterable[_Harvest]) -> Iterator[tuple[ReadReport, Batch]]:
        for report, written, numbers, flows in harvests:
            for batch in self._recorder.take(written, numbers) if self._recorder else ():
                report.headers += len(batch.rows)
                yield report, batch
            if flows is not None:
                if self._recorder:
                    flows = flows.with_columns(self._recorder.names.take(numbers))
                yield report, Batch(FLOWS, flows)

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
            self._track(self._packets[:count], container.data)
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

    def _track(self, packets: np.ndarray, data: np.ndarray | None = None) -> None:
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
        while len(packets):
            taken = track(packets, *state)
            if self._dissector and data is not None:
                self._dissector.feed(data, packets[:taken])
            if len(packets := packets[taken:]):
                self._collect()

    def _collect(self) -> None:
        """Empty the buffer of ended flows."""
        count, self._control["ended"] = int(self._control["ended"]), 0
        numbers = self._ended.records["number"][:count].copy()
        written = self._dissector.take() if self._dissector else []
        self._credited.flows += count
        if count or written:
            flows = to_frame(self._ended, count) if count else None
            self._ready.append(_Harvest(self._credited, written, numbers, flows))


def read_capture(
    streams: Iterable[tuple[BinaryIO, ReadReport]],
    *,
    statistics: bool = False,
    batch_rows: int = _ENDED_AT_ONCE,
    kinds: Collection[str] = (),
    ahead: bool = False,
) -> Iterator[tuple[ReadReport, Batch]]:
    """Meter decompressed captures in turn, as one recording where their times follow on.

    Each batch comes with the report of the capture during which its flows ended, in the captures'
    order. A capture that cannot be read to its end has a `failure`, and the next one is read.
    If `ahead`, a thread goes on with the packets while a batch is being used.
    """
    meter = Meter(statistics=statistics, kinds=kinds)
    harvests = _harvests(meter, streams, batch_rows)
    for harvest in one_ahead(harvests, 2) if ahead else harvests:
        for report, (kind, rows) in meter.finished(harvest):
            for piece in rows.iter_slices(batch_rows) if kind == FLOWS else [rows]:
                yield report, Batch(kind, piece)


def _harvests(
    meter: Meter, streams: Iterable[tuple[BinaryIO, ReadReport]], batch_rows: int
) -> Generator[list[_Harvest], None, None]:
    for stream, report in streams:
        meter.begin(report)
        try:
            while meter.read(stream):
                if meter.waiting >= 0.8 * batch_rows:  # a full one would leave a sliver over
                    yield meter.harvest()
        except EOFError:  # how a decompressor says that its input stops short
            meter.end(cut=True)
        except OSError as error:
            report.failure = error.strerror or str(error)
        meter.end()
    meter.flush()
    yield meter.harvest()
