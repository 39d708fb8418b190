"""Health events: a blind detector must not look like a quiet network."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tocsin import wording
from tocsin.features.timeline import MINUTE
from tocsin.watch._stats import Remark, Stats

# Sensors hold an idle connection for up to ten minutes before they log it.
MAX_LAG = 15 * MINUTE
MAX_BEHIND = MINUTE
CALM = 10 * MINUTE  # a count that has stood still for this long is no longer a trouble
TROUBLES = ("silent", "lag", "late", "evicted", "malformed")  # the kinds that stand and clear
_MOST_REMEMBERED = 1000


@dataclass(frozen=True)
class Event:
    kind: str
    message: str
    input: str | None = None
    state: str = "raised"  # or "cleared"
    details: dict[str, object] = field(default_factory=dict)

    def __str__(self) -> str:
        kind = self.kind if self.state == "raised" else f"{self.kind} {self.state}"
        return ": ".join(filter(None, ("health", kind, self.input, self.message)))

    def to_json(self) -> str:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        named = {name: getattr(self, name) for name in ("kind", "state", "input", "message")}
        return json.dumps({"timestamp": now, "event_type": "health", **named, **self.details})


class Health:
    """Tells of each trouble once when it begins, and once when it is over."""

    def __init__(self, stats: Stats, tell: Callable[[Event], None], silence: float) -> None:
        self._stats, self._tell, self._silence = stats, tell, silence
        self._standing: set[tuple[str, str | None]] = set()
        self._counts: dict[str, tuple[int, float]] = {}  # each with when it last rose
        self._said: set[Remark] = set()
        self._caught_up = time.monotonic()

    def check(self, *, behind: bool) -> None:
        self._pass_on_remarks()
        self._check_silence(behind)
        self._check_lag(behind)
        stats = self._stats
        self._check_count("late", stats.late, "came days after the rest of their day")
        self._check_count("evicted", stats.evicted, "found no room; attacks may be missed")
        self._check_count("malformed", stats.malformed, f"could not be read ({stats.last_fault})")
        stats.troubles = tuple(sorted({kind for kind, _ in self._standing}))

    def _pass_on_remarks(self) -> None:
        for remark in self._stats.remarks:
            if remark not in self._said:
                if len(self._said) >= _MOST_REMEMBERED:
                    self._said.clear()
                self._said.add(remark)
                self._tell(Event(remark.kind, remark.message, remark.input))
        self._stats.remarks.clear()

    def _check_silence(self, behind: bool) -> None:
        for name, seconds in self._stats.silences().items():
            if seconds > self._silence and not behind:
                message = f"no flow for {wording.duration(seconds)}; check the sensor"
                self._raise("silent", message, name)
            else:
                self._clear("silent", "flows are arriving again", name)

    def _check_lag(self, behind: bool) -> None:
        now, lag = time.monotonic(), self._stats.lag
        if not behind:
            self._caught_up = now
        if (ahead := now - self._caught_up) > MAX_BEHIND:
            self._raise("lag", f"the input has been ahead for {wording.duration(ahead)}")
        elif lag > MAX_LAG:
            self._raise("lag", f"flows are being judged {wording.duration(lag)} after they ended")
        else:
            self._clear("lag", "caught up")

    def _check_count(self, kind: str, count: int, predicate: str) -> None:
        now = time.monotonic()
        before, rose = self._counts.get(kind, (0, -math.inf))
        if count > before:
            rose = now
            self._counts[kind] = count, rose
        if now - rose < CALM:
            self._raise(kind, f"{wording.counted(count - before, 'record')} {predicate}")
        else:
            self._clear(kind, f"none for {wording.duration(CALM)}")

    def _raise(self, kind: str, message: str, name: str | None = None) -> None:
        if (kind, name) not in self._standing:
            self._standing.add((kind, name))
            self._tell(Event(kind, message, name))

    def _clear(self, kind: str, message: str, name: str | None = None) -> None:
        if (kind, name) in self._standing:
            self._standing.remove((kind, name))
            self._tell(Event(kind, message, name, "cleared"))
