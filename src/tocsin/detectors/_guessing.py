"""Password guessing: a run of short sessions, each with the size of a failed login."""

from typing import Annotated, Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin import wording
from tocsin.detectors._base import HIGH, MEDIUM, Detector, Evidence, Summary, only, threshold
from tocsin.detectors._logins import LOGINS, are_let_in
from tocsin.detectors._rhythm import Rhythm, one_per_connection
from tocsin.features import services
from tocsin.features.fields import EXTERNAL, INBOUND, INTERNAL, OUTBOUND
from tocsin.features.timeline import CHANNEL, HOUR, MINUTE, SERVER, SOURCE, Timeline
from tocsin.kernels.arrays import Mask, Numbers
from tocsin.state.day import Day
from tocsin.state.placement import is_popular

REFUSAL = 1.9  # seconds that login servers wait before they say no
_FEWEST_ATTEMPTS = 5  # whatever the settings: fewer have no rhythm to judge
_PERSISTENT = 4  # times the attempts that are needed

# A session that got as far as a prompt and no further, in bytes and seconds.
_MOST_SENT, _MOST_RECEIVED, _LONGEST = 6000, 8000, 130
# A refusal by a share or a database. Their own applications get data back.
_SMB_REFUSAL, _SQL_REFUSAL, _MOST_ASKED = 1500, 300, 2000
# What SSH's key exchange takes at least: bytes each way, packets, and seconds until a refusal.
_SSH_BYTES, _SSH_PACKETS, _SSH_SECONDS = 600, 8, 1

_SIZE_TOLERANCE, _ALIKE_SHARE = 0.5, 0.7
# A health check or a mail client keeps to a timer, and is soon done.
_TIMER_TOLERANCE, _TIMER_SHARE, _SHORTEST_TIMER, _POLL_SHARE = 0.05, 0.8, 15, 0.1
# A guesser goes again as soon as it is refused. These are the longest typical gaps.
_SERVICE_GAP, _OUTSIDER_GAP, _REFUSED_GAP, _OTHER_GAP = 3, 6 * MINUTE, 2 * MINUTE, 40

_SMB = 445
_port, _sent, _received = map(pl.col, ("port", "sent", "received"))
_duration = pl.col("duration").fill_null(0)
_OTHER_SERVICES = (
    *services.WEB, *services.MAIL, *services.MESSAGING, *services.DATABASES, *services.WINDOWS,
)  # fmt: skip
_SSH_SHAPED = (
    ~pl.col("recognised")
    & ~_port.is_in(_OTHER_SERVICES)
    & (pl.min_horizontal(_sent, _received) >= _SSH_BYTES)
    & (_duration >= _SSH_SECONDS)
    & (pl.col("src_packets") >= _SSH_PACKETS)
)
_SHORT = pl.all_horizontal(
    "tcp", "conversed", ~pl.col("midstream"),
    _sent <= _MOST_SENT, _received <= _MOST_RECEIVED, _duration <= _LONGEST,
)  # fmt: skip
_REFUSED = (_sent <= _MOST_ASKED) & (
    (_port == _SMB) & (_received <= _SMB_REFUSAL)
    | _port.is_in(services.SQL) & (_received <= _SQL_REFUSAL)
)
_STORES = (*services.DATABASES, _SMB)


def _attempts(rows: Timeline) -> Mask:
    remote = rows["short_query"] & (rows["direction"] != INTERNAL)
    return rows["short_login"] | rows["service_login"] | remote


class _Logins(Detector, frozen=True):
    family = "brute-force"
    technique = "T1110"
    flags: ClassVar = {
        "short_login": _SHORT & (pl.col("login") | _SSH_SHAPED),
        "service_login": _SHORT & (_REFUSED | _port.is_in(services.MAILBOXES)),
        "short_query": _SHORT & _port.is_in(_STORES) & (pl.col("direction") != INTERNAL),
    }
    reads = pl.any_horizontal(*flags)


class Guessing(_Logins, frozen=True):
    """Quick sessions of a failed login's size inside the network. Polls on a timer do not count."""

    name = "guessing"
    incident: ClassVar[tuple[str, ...]] = ("source",)
    scope: ClassVar[tuple[str, ...]] = ("source", "service")
    directions: ClassVar[tuple[int, ...]] = (INTERNAL,)
    linger: ClassVar[float] = 10 * MINUTE
    events = (LOGINS,)

    attempts: Annotated[
        float, threshold("Sessions in an hour with a login service, or shaped like SSH.")
    ] = 10
    service_attempts: Annotated[
        float, threshold("The same with a mailbox, a database or a share.")
    ] = 30

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        rows = channels.where(_attempts(channels) & np.isin(channels["direction"], self.directions))
        rows = rows.where(~is_popular(rows) | (rows["direction"] != OUTBOUND))
        rows = rows.crowded(CHANNEL, min(self.attempts, self.service_attempts), rows["flows"])
        return rows.where(~are_let_in(rows, day))

    def find(self, rows: Timeline, day: Day) -> Evidence:
        timings = day.timings(rows)
        timings = timings.where(~is_popular(timings) | (timings["direction"] != OUTBOUND))
        length = max(_FEWEST_ATTEMPTS, round(min(self.attempts, self.service_attempts, 100)))
        timings = _one_by_one(one_per_connection(timings), length)
        attempts = timings.total(CHANNEL, HOUR, timings["flows"])
        rhythm, at = Rhythm(timings, CHANNEL, HOUR), np.flatnonzero(attempts >= length)
        gap, on_the_clock, alike, lasting = np.zeros((4, len(timings)))
        gap[at], on_the_clock[at] = rhythm.gaps(at, length, _TIMER_TOLERANCE)
        alike[at] = rhythm.typical(timings["sent"], at, length, _SIZE_TOLERANCE)[1]
        lasting[at] = rhythm.typical(timings["duration"], at, length)[0]
        polls = (on_the_clock >= _TIMER_SHARE) & (gap >= _SHORTEST_TIMER)
        polls &= lasting < np.minimum(gap * _POLL_SHARE, REFUSAL)
        interactive = timings["short_login"]
        longest_gap = np.select(
            [~interactive, timings["outsider"], (lasting >= REFUSAL) & timings["login"]],
            [_SERVICE_GAP, _OUTSIDER_GAP, _REFUSED_GAP],
            _OTHER_GAP,
        )
        guesses = (alike >= _ALIKE_SHARE) & (gap <= longest_gap) & ~polls
        needed = np.where(interactive, self.attempts, self.service_attempts)
        excess, level = only(guesses, attempts / needed), self._level(attempts, lasting)
        return Evidence(timings, CHANNEL, excess, level, {"gap": gap}, HOUR, self.linger)

    def _level(self, attempts: Numbers, lasting: Numbers) -> int | NDArray[Any]:
        # Sessions that end before a server would refuse them may be git, or a script.
        return np.where(
            (lasting >= REFUSAL) | (attempts >= _PERSISTENT * self.attempts), HIGH, MEDIUM
        )

    @staticmethod
    def reason(it: Summary) -> str:
        gap = it.measures["gap"]
        return (
            f"{it.source} made {it.flows:,} short sessions, each the size of a failed login, to "
            f"{it.service} on {it.destination} {it.span}"
            + (f", about {wording.duration(gap)} apart." if gap >= 0.1 else ".")
        )


def _one_by_one(timings: Timeline, most: int) -> Timeline:
    """A row for each flow of a tick, up to so many, which share its flows among them."""
    copies = np.minimum(timings["flows"], most).astype(np.intp)
    single = Timeline(None, timings, np.repeat(np.arange(len(timings)), copies))
    single["sent"] = single["sent"] / single["flows"]
    flows = np.ones(len(single), np.uint32)
    flows[copies.cumsum() - 1] += (timings["flows"] - copies).astype(np.uint32)
    single["flows"] = flows
    return single


class OutboundGuessing(Guessing, frozen=True):
    """The same, by a local host at a server outside that is not popular."""

    name = "outbound-guessing"
    # Approving a host's pushes to one code server must not approve its logins everywhere.
    scope = ("source", "peer", "service")
    directions = (OUTBOUND,)


class OutsideGuessing(Guessing, frozen=True):
    """The same, from outside."""

    name = "outside-guessing"
    incident = ("destination", "service")
    scope = ("source", "destination", "service")
    directions = (EXTERNAL, INBOUND)
    linger = HOUR

    def _level(self, attempts: Numbers, lasting: Numbers) -> int:
        return MEDIUM


class SharedGuessing(_Logins, frozen=True):
    """A botnet that shares out its guesses at one login service, so that no address makes many."""

    name = "shared-guessing"
    incident = ("destination", "service")
    scope = ("source", "destination", "service")

    sources: Annotated[float, threshold("Outside sources in an hour.")] = 5
    attempts: Annotated[float, threshold("Sessions from them, in all.")] = 30

    def candidates(self, channels: Timeline, day: Day) -> Timeline:
        rows = channels.where(channels["short_login"] & channels["outsider"] & channels["login"])
        return rows.crowded(SERVER, self.attempts, rows["flows"])

    def find(self, rows: Timeline, day: Day) -> Evidence:
        timings = one_per_connection(day.timings(rows))
        sources = timings.distinct(SOURCE, SERVER, HOUR)
        attempts = timings.total(SERVER, HOUR, timings["flows"])
        excess = np.minimum(sources / self.sources, attempts / self.attempts)
        return Evidence(timings, SERVER, excess, MEDIUM, {"sources": sources}, HOUR, HOUR)

    @staticmethod
    def reason(it: Summary) -> str:
        return (
            f"{it.source} shared {it.flows:,} login attempts at {it.service} on {it.destination} "
            f"{it.span}, up to {it.measures['sources']:,.0f} addresses in one hour."
        )
