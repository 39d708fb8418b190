"""Health events: a blind detector must not look like a quiet network."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tocsin.detection import wording
from tocsin.detection.history import LATENESS
from tocsin.features.timeline import MINUTE
from tocsin.watch._tally import Tally

# Sensors hold an idle connection for up to ten minutes before they log it.
MAX_LAG = LATENESS + 5 * MINUTE
MAX_BEHIND = MINUTE
CALM = 10 * MINUTE  # a count that has stood still for this long is no longer a trouble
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

    def __init__(self, tally: Tally, tell: Callable[[Event], None], silence: float) -> None:
        self._tally, self._tell, self._silence = tally, tell, silence
        self._standing: set[tuple[str, str | None]] = set()
        self._counts: dict[str, tuple[int, float]] = {}  # each with when it last rose
        self._said: set[tuple[str, str, str]] = set()
        self._caught_up = time.monotonic()

    def check(self, *, behind: bool) -> None:
        tally, now = self._tally, time.monotonic()
        for remark in tally.remarks:
            if remark not in self._said:
                self._said = {*(self._said if len(self._said) < _MOST_REMEMBERED else ()), remark}
                self._tell(Event(remark[0], remark[2], remark[1]))
        tally.remarks.clear()

        for name, seconds in tally.silences().items():
            silent = seconds > self._silence and not behind
            message = f"no flow for {wording.duration(seconds)}; check the sensor"
            self._hold("silent", silent and message, "flows are arriving again", name)

        self._caught_up = self._caught_up if behind else now
        lag = None
        if now - self._caught_up > MAX_BEHIND:
            lag = f"the input has been ahead for {wording.duration(now - self._caught_up)}"
        elif tally.lag > MAX_LAG:
            lag = f"flows are being judged {wording.duration(tally.lag)} after they ended"
        self._hold("lag", lag, "caught up")

        for kind, count, message in (
            ("late", tally.late, "{} came over 10 minutes behind later ones"),
            ("evicted", tally.evicted, "{} left a full memory early; slow attacks may be missed"),
            ("malformed", tally.malformed, "{} could not be read"),
        ):
            before, rose = self._counts.get(kind, (0, -float("inf")))
            if count > before:
                self._counts[kind] = count, (rose := now)
            text = message.format(wording.counted(count - before, "record"))
            text += f" ({tally.last_fault})" if kind == "malformed" else ""
            self._hold(kind, now - rose < CALM and text, f"none for {wording.duration(CALM)}")
        tally.troubles = tuple(sorted({kind for kind, _ in self._standing}))

    def _hold(self, kind: str, trouble: object, relief: str, name: str | None = None) -> None:
        if trouble and (kind, name) not in self._standing:
            self._standing.add((kind, name))
            self._tell(Event(kind, str(trouble), name))
        elif not trouble and (kind, name) in self._standing:
            self._standing.remove((kind, name))
            self._tell(Event(kind, relief, name, "cleared"))
