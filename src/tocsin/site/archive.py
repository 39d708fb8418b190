"""The state that a site keeps between runs, and when it is let go."""

import statistics
import time
import zlib
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain

import polars as pl

from tocsin.detection.findings import CLAIMS
from tocsin.features.timeline import DAY
from tocsin.flows.joining import GIVEN, LEASES
from tocsin.frames import to_frame
from tocsin.site.fingerprints import COUNTED, FLAGGED_FLOWS, UNTIMED_RECORDS
from tocsin.site.store import Store, is_sound
from tocsin.state.seen import SEEN
from tocsin.state.traffic import TRAFFIC, UNTIMED_DAY
from tocsin.storage.parts import Part, Parts, as_part
from tocsin.storage.tables import Table

# A day's state expires when the watermark is this many days past it, and it has been left alone
# for so long on the wall clock. It takes both, so that no one sensor's clock can bring it about.
DAYS_BEHIND, LEFT_ALONE = 4, 2 * DAY
_ORDINARY_SHARE = 0.1  # of the median day's flows, that a day needs to move the watermark
MAX_SEEN_BYTES = 4 << 30  # beyond this the oldest of the flows seen are forgotten

OLD_CLAIMS = Table("old claims")  # of days whose state has expired


def _is_one_of(tables: Iterable[Table]) -> str:
    return f"name IN ({', '.join(repr(table.name) for table in tables)})"


# These stay for the site's retention, and the others for as long as their day does.
_IS_LASTING = _is_one_of((SEEN, OLD_CLAIMS, COUNTED, FLAGGED_FLOWS, UNTIMED_RECORDS, LEASES))

_DAY = f"iif({_is_one_of([GIVEN])}, period / 24, period)"  # of a part


class StoredParts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._damaged_days: set[int] = set()

    def periods(self, table: Table) -> list[int]:
        rows = self._store.execute("SELECT DISTINCT period FROM parts WHERE name = ?", table.name)
        return [row[0] for row in rows]

    def parts(self, table: Table, period: int) -> list[Part]:
        return list(self._numbered(table, period).values())

    def _numbered(self, table: Table, period: int) -> dict[int, Part]:
        rows = self._store.execute(
            "SELECT number, rows, first, last FROM parts "
            "WHERE name = ? AND period = ? AND version = ? ORDER BY number",
            *(table.name, period, table.version),
        )
        return {
            number: Part(count, first, last, partial(self._load, table, period, number))
            for number, count, first, last in rows
        }

    def _load(self, table: Table, period: int, number: int) -> bytes | None:
        rows = self._store.execute("SELECT data, checksum FROM parts WHERE number = ?", number)
        if not rows or is_sound(*rows[0]):
            return rows[0][0] if rows else None
        if table in TRAFFIC:
            self._damaged_days.add(period)
        else:
            self._delete(number)
        self._store.note_damage(f"a part of its recent traffic ({table.name})")
        return None

    def save(self, parts: Parts) -> None:
        """Take over all that is unsaved. Call it inside a transaction."""
        for (table, period), unsaved in parts.unsaved.items():
            if unsaved.replaces:
                where = "name = ? AND period = ?"
                self._store.execute(f"DELETE FROM parts WHERE {where}", table.name, period)
            for part in chain(unsaved.spilled, (it.result() for _, it in unsaved.encoding)):
                self._insert(table, period, part)
            if unsaved.frames:
                self._insert_compacted(table, period, unsaved.frames)
        parts.clear()

    def _insert_compacted(self, table: Table, period: int, frames: list[pl.DataFrame]) -> None:
        """Take in the latest parts while they are about as small, so that there stay few."""
        count = sum(map(len, frames))
        for number, part in reversed(self._numbered(table, period).items()):
            if part.rows > 2 * count or part.rows + count > table.part_rows:
                break
            if not (data := part.load()):
                break
            frames = [to_frame(data), *frames]
            count += part.rows
            self._delete(number)
        self._insert(table, period, as_part(table, frames))

    def _insert(self, table: Table, period: int, part: Part) -> None:
        data = part.load() or b""
        self._store.execute(
            "INSERT INTO parts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(table.name, table.version, period, part.rows, part.first, part.last),
            *(time.time(), zlib.crc32(data), data),
        )

    def _delete(self, number: int) -> None:
        self._store.execute("DELETE FROM parts WHERE number = ?", number)

    def lapses(self) -> dict[int, int]:
        """For the days whose state has expired, how many times it has."""
        return dict(self._store.tuples("SELECT day, lapses FROM days WHERE lapses > 0"))

    def days_with_past(self) -> set[int]:
        return {row[0] for row in self._store.execute("SELECT day FROM days WHERE has_past")}

    def note_flows(self, added: Mapping[int, int]) -> None:
        self._store.execute_many(
            "INSERT INTO days (day, flows, written) VALUES (?, ?, ?) ON CONFLICT (day) "
            "DO UPDATE SET flows = flows + excluded.flows, written = excluded.written",
            ((day, flows, time.time()) for day, flows in added.items()),
        )

    def drop_damaged_days(self) -> bool:
        """Begin anew the days that have lost some of their traffic, and say if there are any.

        Judging what is left of one would take back findings that were right.
        """
        days, self._damaged_days = self._damaged_days, set()
        for day in days:
            self._lapse(day, _is_one_of(TRAFFIC))
        return bool(days)

    def _lapse(self, day: int, tables: str) -> None:
        execute = self._store.execute
        renaming = "UPDATE parts SET name = ? WHERE name = ? AND period = ?"
        execute(renaming, OLD_CLAIMS.name, CLAIMS.name, day)
        execute(f"DELETE FROM parts WHERE {_DAY} = ? AND {tables}", day)
        execute("UPDATE findings SET day = NULL WHERE day = ?", day)
        execute("UPDATE days SET flows = 0, lapses = lapses + 1 WHERE day = ?", day)

    def expire(self, retention: float) -> None:
        """Let go of what is past its time. The findings of a day that expires are final."""
        now, execute = time.time(), self._store.execute
        days = self._store.tuples("SELECT day, flows, written FROM days WHERE written NOT NULL")
        watermark = _watermark({day: flows for day, flows, _ in days if day != UNTIMED_DAY}, now)
        for day, _, written in days:
            passed = day < watermark and written < now - LEFT_ALONE
            if passed or written < now - retention or day == UNTIMED_DAY:
                self._lapse(day, f"NOT {_IS_LASTING}")
                execute("UPDATE days SET written = NULL WHERE day = ?", day)
        execute(
            "DELETE FROM parts WHERE number IN (SELECT number FROM (SELECT number, written, "
            "sum(length(data)) OVER (ORDER BY number DESC) AS total "
            f"FROM parts WHERE {_IS_LASTING}) WHERE written < ? OR total > ?)",
            *(now - retention, MAX_SEEN_BYTES),
        )


def _watermark(flows: Mapping[int, int], now: float) -> float:
    """The earliest of the last few days with ordinary traffic. Days yet to come do not count."""
    ordinary = _ORDINARY_SHARE * statistics.median_high(flows.values() or [0])
    days = sorted(day for day, count in flows.items() if count >= ordinary and day * DAY <= now)
    return days[-DAYS_BEHIND] if len(days) >= DAYS_BEHIND else -float("inf")
