"""Command and control: a host that keeps checking in with a peer that few others use."""

from typing import Annotated, Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin import wording
from tocsin.detectors._base import (
    CROSSING,
    HIGH,
    LOW,
    MEDIUM,
    Detector,
    Evidence,
    Summary,
    only,
    parameter,
    threshold,
)
from tocsin.detectors._rhythm import Rhythm, one_per_connection
from tocsin.features import services
from tocsin.features.fields import INTERNAL, OUTBOUND
from tocsin.features.timeline import DAY, HOUR, MINUTE, PEER_CHANNEL, Timeline
from tocsin.kernels.arrays import Mask, Numbers
from tocsin.state.day import Day
from tocsin.state.placement import is_popular

SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.9, 6 * HOUR
_FEWEST_CHECK_INS, _MOST_CHECK_INS = 12, 200  # whatever the settings: fewer are regular by chance
_STEADY_SHARE, _LOOSE_SHARE = 0.73, 0.85  # of the gaps, within the jitter and the loose jitter
_PAUSE = 4  # intervals too long: bursts with such pauses are a program at work, not one that waits
_LINGER = 20  # intervals
_EVERY = 8  # a long run is measured at every so many check-ins, whose claims reach the others

_SIZE_TOLERANCE, _ALIKE_SHARE, _MOST_SENT = 0.5, 0.6, 20_000
# An implant asks for work and hangs up, in so many seconds or this share of its interval.
_BRIEF_SECONDS, _BRIEF_SHARE = 15, 1 / 50
# A scheduler is slow and punctual: implants are faster, or add jitter.
_SLOW_ENCRYPTED, _SLOW_PLAIN, _PUNCTUAL_TOLERANCE, _PUNCTUAL_SHARE = (
    4 * MINUTE,
    30 * MINUTE,
    0.04,
    0.8,
)
_PAGE_BYTES = 16_000  # a page or a feed: an idle check-in carries next to nothing

_RUN = ("run",)
USUAL_PORTS = (*services.WEB, *services.MAIL, *services.MESSAGING)


class CheckIns(Detector, frozen=True):
    family = "c2"
    technique = "T1071"
    incident: ClassVar[tuple[str, ...]] = ("peer",)
    scope = ("source", "peer", "service")
    by_host = True
    flags: ClassVar = {"silent": pl.col("sent") == 0}
    reads = CROSSING & pl.col("asks") & ~pl.col("housekeeping")


def could_check_in(rows: Timeline) -> Timeline:
    rows = rows.where(
        (rows["direction"] != INTERNAL)
        & (rows["tcp"] | rows["udp"])
        & rows["asks"]
        & ~(rows["housekeeping"] | rows["midstream"])
        & ~(rows["outsider"] & (rows["failed"] | rows["login"] | rows["silent"]))
    )
    return rows.where(~is_popular(rows))


class Beacon(CheckIns, frozen=True):
    """Short, alike connections to one outside service, 1 second to 6 hours apart."""

    name = "beacon"

    check_ins: Annotated[float, threshold("Connections in a row.")] = 20
    jitter: Annotated[
        float, parameter("How near to their median, as a share of it, most gaps must be.")
    ] = 0.35
    loose_jitter: Annotated[float, parameter("The same over twice as many connections.")] = 0.6

    @staticmethod
    def _mine(rows: Timeline) -> Mask:
        return ~rows["outsider"] & ~_to_peer(rows)

    @property
    def _length(self) -> int:
        return min(max(round(self.check_ins), _FEWEST_CHECK_INS), _MOST_CHECK_INS)

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        rows = could_check_in(channels.where(self._mine(channels)))
        # A run that began before today and is not over may be long enough some other day.
        began_earlier = rows.overall(PEER_CHANNEL, rows["time"] < day.start) > 0
        goes_on = rows.overall(PEER_CHANNEL, _may_go_on(rows["last"], day)) > 0
        enough = rows.overall(PEER_CHANNEL, rows["flows"]) >= self._length
        return rows.where(enough | began_earlier & goes_on)

    def shortlist(self, rows: Timeline, day: Day) -> Timeline:
        return rows.where(~is_popular(rows))

    def find(self, rows: Timeline, day: Day) -> Evidence:
        timings = day.timings(rows)
        timings = one_per_connection(timings.where(~is_popular(timings)))
        rhythm, needed = Rhythm(timings, PEER_CHANNEL, LONGEST_INTERVAL), self._length
        first = np.where(
            rhythm.begins, np.arange(len(timings)), timings.previous(PEER_CHANNEL, rhythm.begins)
        )
        timings["run"] = first.astype(np.uint64)
        count = timings.total(_RUN, np.inf)
        goes_on = timings.overall(_RUN, _may_go_on(timings["time"], day)) > 0
        day.keep(timings.where(goes_on & (timings.overall(_RUN) - count < 2 * needed)))

        today = timings.total(_RUN, np.inf, timings["time"] >= day.start)
        due = (today > 0) & ((count <= 2 * needed) | (today % _EVERY == 1))
        sent, received = (timings[name] / timings["flows"] for name in ("sent", "received"))
        interval, steady, lasting, traffic, punctual = np.zeros((5, len(timings)))
        # More jitter takes more check-ins to tell from chance.
        for length, jitter, share in (
            (needed, self.jitter, _STEADY_SHARE),
            (2 * needed, self.loose_jitter, _LOOSE_SHARE),
        ):
            at = np.flatnonzero((count >= length) & (steady == 0) & due)
            gaps = rhythm.gaps(at, length, jitter, _PAUSE, _PUNCTUAL_TOLERANCE)
            gap, regular, unbroken, _ = gaps
            fits = (regular >= share) & (gap >= SHORTEST_INTERVAL) & (unbroken == 1)
            at, gaps = at[fits], gaps[:, fits]
            size, alike = rhythm.typical(sent, at, length, _SIZE_TOLERANCE)
            fits = (alike >= _ALIKE_SHARE) & (size <= _MOST_SENT)
            at = at[fits]
            interval[at], steady[at], _, punctual[at] = gaps[:, fits]
            lasting[at] = rhythm.typical(timings["duration"], at, length)[0]
            traffic[at] = size[fits] + rhythm.typical(received, at, length)[0]

        # Applications hold a connection open for reuse.
        brief = lasting <= np.maximum(_BRIEF_SECONDS, interval * _BRIEF_SHARE)
        return Evidence(
            timings,
            _RUN,
            only(brief, steady * np.minimum(count, 2 * needed)),
            _level(timings, interval, punctual, traffic),
            {"steady": steady, "interval": interval},
            reach=2 * needed * interval,
            linger=_LINGER * interval,
        )

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} checked in {it.flows:,} times with {it.destination} on {it.service} "
            f"{it.span}, about every {wording.duration(it.measures['interval'])}, with "
            f"{it.measures['steady']:.0%} of the gaps close to that and "
            f"{wording.size(it.bytes / it.flows)} a time."
        )


class PeerBeacon(Beacon, frozen=True):
    """The same over UDP to a high port. A bot keeps time with dozens of peers."""

    name = "peer-beacon"
    incident = ("source",)
    news = ("source",)

    @staticmethod
    def _mine(rows: Timeline) -> Mask:
        return _to_peer(rows)


class InboundBeacon(Beacon, frozen=True):
    """The same from outside, as to a web shell."""

    name = "inbound-beacon"
    incident = ("source", "peer")

    @staticmethod
    def _mine(rows: Timeline) -> Mask:
        return rows["outsider"]


def _to_peer(rows: Timeline) -> Mask:
    return ~rows["outsider"] & rows["udp"] & (rows["port"] >= services.FIRST_UNPRIVILEGED)


def _may_go_on(times: Numbers, day: Day) -> Mask:
    return times >= day.start + DAY - LONGEST_INTERVAL


def _level(rows: Timeline, interval: Numbers, punctual: Numbers, traffic: Numbers) -> NDArray[Any]:
    usual = rows.uses(*USUAL_PORTS) | rows["proxied"]
    slow = interval >= np.where(
        rows["encrypted"] | rows["outsider"] | rows["proxied"], _SLOW_ENCRYPTED, _SLOW_PLAIN
    )
    routine = (
        rows.uses(*services.MAIL, *services.MESSAGING)
        | usual & slow & (punctual >= _PUNCTUAL_SHARE)
        | usual & (traffic > _PAGE_BYTES)
        | usual & rows["udp"]  # QUIC, which browsers speak
        | rows["failed"] & (usual | rows["udp"])
    )
    odd_and_ours = ~usual & (rows["direction"] == OUTBOUND) & rows["tcp"] & ~rows["login"]
    return np.select([routine, odd_and_ours], [LOW, HIGH], MEDIUM)
