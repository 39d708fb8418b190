"""Where the rows of tables are: in memory, in temporary files, or in a site's archive.

A table is cut into periods, and a period's rows into parts, which are merged when they are read.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from tocsin.files import temporary_folder
from tocsin.frames import put_aside, to_bytes, to_frame
from tocsin.storage.tables import Table
from tocsin.threads import side_by_side

MEMORY_BYTES = 400 << 20  # of rows held in memory; beyond it they go to temporary files
_MOST_FRAMES = 32  # in memory for one period, before they are merged

Place = tuple[Table, int]  # a table and a period
Span = tuple[float, float]
ALWAYS: Span = (-np.inf, np.inf)


class Part(NamedTuple):
    """Encoded rows. `load` gives None if they are damaged."""

    rows: int
    first: float  # of the rows' times
    last: float
    load: Callable[[], bytes | None]


class Archive(Protocol):
    """Where earlier runs' parts are."""

    def periods(self, table: Table) -> Iterable[int]: ...

    def parts(self, table: Table, period: int) -> list[Part]: ...


@dataclass
class Unsaved:
    """What a period of a table has gained."""

    frames: list[pl.DataFrame] = field(default_factory=list)
    spilled: list[Part] = field(default_factory=list)
    # Frames that can still be read, each list with the part that a thread is making of it.
    encoding: list[tuple[list[pl.DataFrame], Future[Part]]] = field(default_factory=list)
    replaces: bool = False  # whether the archive's parts no longer count


def joined(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Parts of earlier releases may lack a column."""
    return pl.concat(frames, how="diagonal_relaxed", rechunk=True)


def as_part(table: Table, frames: list[pl.DataFrame]) -> Part:
    """Merge and encode frames. The list is emptied, so that they are freed on the way."""
    rows, several = joined(frames), len(frames) > 1
    frames.clear()
    rows = table.merged(rows) if several else rows
    span = rows.select(pl.min("time"), last=pl.max("time")).row(0) if "time" in rows else ALWAYS
    data = to_bytes(rows)
    return Part(len(rows), span[0], span[1], lambda: data)


class Parts:
    def __init__(self, archive: Archive | None = None, memory_bytes: int | None = None) -> None:
        self.unsaved: dict[Place, Unsaved] = {}
        self._archive, self._memory_bytes = archive, memory_bytes or MEMORY_BYTES
        self._bytes = self._files = 0
        self._folder: TemporaryDirectory[str] | None = None

    def add(self, table: Table, period: int, rows: pl.DataFrame) -> None:
        if rows.is_empty():
            return
        frames = self.unsaved.setdefault((table, period), Unsaved()).frames
        frames.append(rows)
        self._bytes += int(rows.estimated_size())
        if self._bytes > self._memory_bytes:
            self.spill()
        elif len(frames) > _MOST_FRAMES and sum(map(len, frames)) < table.part_rows:
            frames[:] = [table.merged(joined(frames))]

    def replace(self, table: Table, period: int, rows: pl.DataFrame | None) -> None:
        before = self.unsaved.get((table, period), Unsaved())
        self._bytes -= sum(int(frame.estimated_size()) for frame in before.frames)
        self.unsaved[table, period] = Unsaved(replaces=True)
        if rows is not None:
            self.add(table, period, rows)

    @property
    def is_large(self) -> bool:
        """Whether what is unsaved has outgrown memory."""
        return self._folder is not None

    def spill(self) -> None:
        self._folder = self._folder or temporary_folder()
        taken = self._take_frames(0)
        for place, part in side_by_side(lambda it: (it[0], as_part(it[0][0], it[1])), taken):
            self._files += 1
            path = Path(self._folder.name, str(self._files))
            put_aside(part.load() or b"", path)
            self.unsaved[place].spilled.append(part._replace(load=path.read_bytes))
        self._bytes = 0

    def encode_in(self, pool: Executor, fewest_rows: int) -> None:
        """Begin to make parts of each period that has more rows than this in memory."""
        for (table, period), frames in self._take_frames(fewest_rows):
            part = pool.submit(as_part, table, list(frames))
            self.unsaved[table, period].encoding.append((frames, part))

    def _take_frames(self, fewest_rows: int) -> list[tuple[Place, list[pl.DataFrame]]]:
        """As many in each list as make a part."""
        taken: list[tuple[Place, list[pl.DataFrame]]] = []
        for place, unsaved in self.unsaved.items():
            if sum(map(len, unsaved.frames)) > fewest_rows:
                sizes = np.cumsum([len(frame) for frame in unsaved.frames]) // place[0].part_rows
                grouped = groupby(zip(sizes, unsaved.frames, strict=True), itemgetter(0))
                taken += [(place, [frame for _, frame in group]) for _, group in grouped]
                unsaved.frames = []
        return taken

    def clear(self) -> None:
        """Let go of all that is not in the archive."""
        if self._folder:
            self._folder.cleanup()
        self.unsaved, self._bytes, self._folder = {}, 0, None

    def periods(self, table: Table) -> list[int]:
        """Those that have rows, in order."""
        periods = set(self._archive.periods(table) if self._archive else ())
        for (other, period), unsaved in self.unsaved.items():
            if other is table and (unsaved.frames or unsaved.spilled or unsaved.encoding):
                periods.add(period)
            elif other is table and unsaved.replaces:
                periods.discard(period)
        return sorted(periods)

    def frames(self, table: Table, period: int, span: Span = ALWAYS) -> Iterator[pl.DataFrame]:
        """A period's parts as they are, but for some that have no row within a span of time."""
        unsaved = self.unsaved.get((table, period), Unsaved())
        archived = self._archive.parts(table, period) if self._archive else []
        for part in unsaved.spilled if unsaved.replaces else archived + unsaved.spilled:
            if part.first <= span[1] and part.last >= span[0] and (data := part.load()):
                yield to_frame(data)
        for frames, _ in unsaved.encoding:
            yield from frames
        yield from unsaved.frames
