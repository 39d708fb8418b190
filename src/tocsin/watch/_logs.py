"""Following all the logs among the inputs, through their rotations, oldest flows first.

Logs of protocol headers go before all flows, which they may name.
"""

import json
import os
import time
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from tocsin.detection.inputs import as_records
from tocsin.errors import InputError
from tocsin.features.timeline import DAY, HOUR, MINUTE
from tocsin.flows import LineParser
from tocsin.flows.records import FLOWS, Batch
from tocsin.site.store import DATABASE, Store
from tocsin.watch._contents import Contents, up_to_last_line
from tocsin.watch._finding import SWEEP_SECONDS, Finder, Found, signature
from tocsin.watch._log import Bookmarks, Log
from tocsin.watch._stats import Stats

BATCH_FLOWS = 100_000
BATCH_SECONDS = 1.0
MAX_OPEN_FILES = 100
LINGER = MINUTE  # a writer may go on with a file that was moved away
_KEEP_POSITIONS = 7 * DAY  # after the last file of their log has gone
_CLOCK_TICK = 0.02  # file times trail the system's clock


class Logs:
    def __init__(
        self, names: Collection[str], store: Store, stats: Stats, spared: Collection[Path] = ()
    ) -> None:
        """`spared` names the watch's own output, which is never read."""
        self._stats = stats
        self._bookmarks = Bookmarks.from_bytes(store.get("bookmark logs"))
        # Files that had nothing more to give, which a restart need not open again.
        self._finished: dict[str, str] = json.loads(store.get("bookmark finished files") or "{}")
        self._finders = {str(Path(name).absolute()): Finder(name) for name in names}
        self._spared = {it.resolve() for it in spared}
        self._logs: dict[object, Log] = {}
        self._active: dict[Log, None] = {}  # open, or with more to read
        self._with_flows: set[str] = set()
        self._refused: set[Path] = set()
        self._tidied = time.monotonic()
        for origin, finder in self._finders.items():
            if origin not in self._bookmarks.since and not Path(origin).parent.is_dir():
                raise InputError(f"{finder.name}: no such file or folder")
            self._bookmarks.since.setdefault(origin, time.time() - _CLOCK_TICK)
        self._discover()
        self._finished = {}
        for finder in self._finders.values():
            self._check_start(finder)

    def _check_start(self, finder: Finder) -> None:
        path = Path(finder.name)
        if path in finder.refused:
            raise InputError(f"{path}: {finder.refused[path]}")
        for found in finder.files.values():
            if found.named and self._is_spared(found.path) and _holds_flows(found.path):
                raise InputError(f"{found.path}: is also an input; choose another for the output")
        if not path.exists():
            self._stats.warn(finder.name, "does not exist yet")
        elif path.is_file():
            path.open("rb").close()
            log = self._logs.get(_identity(Found(path, path.stat(), True)))
            if log and log.refusal:
                raise InputError(f"{path}: {log.refusal}")
        elif not any(log.key for log in self._logs.values() if log.found.path in finder.files):
            self._stats.warn(finder.name, "holds no flow log yet")

    @property
    def behind(self) -> bool:
        return any(log.ready for log in self._active)

    def read(self) -> list[Batch]:
        """The records that have been added, up to about a batch."""
        self._discover()
        batches, count, deadline = [], 0, time.monotonic() + BATCH_SECONDS
        while count < BATCH_FLOWS and not (count and time.monotonic() > deadline):
            if not (ready := [log for log in self._active if log.ready]):
                break
            log = min(ready, key=lambda it: it.clock)
            if found := [it for it in log.read() or () if len(it.rows)]:
                batches += [Batch(kind, as_records(rows, log.name)) for kind, rows in found]
                count += sum(len(it.rows) for it in found)
                self._note_heard(log.origin, has_flows=found[-1].kind == FLOWS)
            elif time.monotonic() > deadline:
                break
            self._close_surplus()
        self._stats.backlog = sum(log.backlog for log in self._active if log.ready)
        if time.monotonic() - self._tidied > SWEEP_SECONDS:
            self._tidy()
        return batches

    def _note_heard(self, origin: str, *, has_flows: bool) -> None:
        """Other records must not hide that an input's flows have stopped."""
        if has_flows:
            self._with_flows.add(origin)
        if has_flows or origin not in self._with_flows:
            self._stats.heard[self._finders[origin].name] = time.monotonic()

    def _discover(self) -> None:
        for log in self._active:
            if log.contents:
                log.found = log.found._replace(stat=log.contents.stat())
        headers_before = len(self._bookmarks.headers)
        for origin, finder in self._finders.items():
            for found in finder.changes():
                self._meet(found, origin)
            for folder in finder.refused.keys() - self._refused:
                self._stats.fail(str(folder), finder.refused[folder])
                self._refused.add(folder)
        if len(self._bookmarks.headers) > headers_before:
            # A truncated log that was met first may have lacked one of the new headers.
            for log in [it for it in self._logs.values() if it.reconsider()]:
                self._meet(log.found, log.origin)
        for finder in self._finders.values():
            named = finder.files.get(Path(finder.name))
            if named and (own := self._logs.get(_identity(named))) and own.refusal:
                self._stats.warn(own.name, own.refusal)
        self._close_surplus()

    def _meet(self, found: Found, origin: str) -> None:
        stat = found.stat
        if (log := self._logs.get(_identity(found))) is None:
            untouched = max(stat.st_mtime, stat.st_ctime) < self._bookmarks.since[origin]
            # Closing a handle on a site's database would release this process's locks on it.
            spared = found.path.name.startswith(DATABASE) or self._is_spared(found.path)
            if (untouched and not found.named) or spared:
                return
            log = self._logs[_identity(found)] = Log(found, origin, self._bookmarks, self._stats)
            if signature(stat) in self._finished:
                log.drained, log.key = signature(stat), self._finished[signature(stat)]
        if found.path != log.found.path:
            log.retry_at = 0.0
        log.found, log.origin = found, origin
        # Examining gives a log its clock, and holds it open in case it is moved out of sight.
        if log.ready and not log.contents and log.examine() and len(self._active) >= MAX_OPEN_FILES:
            log.close()
        if log.contents or log.drained != signature(log.found.stat):
            self._active[log] = None

    def _is_spared(self, path: Path) -> bool:
        return any(path.name == it.name and path.resolve() == it for it in self._spared)

    def _close_surplus(self) -> None:
        resting = [it for it in self._active if it.drained == signature(it.found.stat)]
        resting.sort(key=lambda it: (bool(it.contents), it.found.stat.st_mtime), reverse=True)
        for place, log in enumerate(resting):
            if place >= MAX_OPEN_FILES or not log.contents:
                log.close()
                del self._active[log]

    def _tidy(self) -> None:
        """Let go of the files that are gone, and in time of their positions."""
        self._tidied, now = time.monotonic(), time.time()
        present = {_identity(it) for one in self._finders.values() for it in one.files.values()}
        for identity in self._logs.keys() - present:
            log = self._logs[identity]
            if not (log.contents and (log.ready or now - log.found.stat.st_mtime < LINGER)):
                self._logs.pop(identity).close()
                self._active.pop(log, None)
        positions = self._bookmarks.positions
        # A log that forked from another, with a key like `other-inode`, is found through it.
        held = {part for log in self._logs.values() for part in (log.key, log.key.split("-")[0])}
        for key, position in list(positions.items()):
            if key in held:
                position.needed = now
            elif now - position.needed > _KEEP_POSITIONS:
                del positions[key]

    def bookmarks(self) -> dict[str, bytes]:
        old = time.time() - HOUR
        finished = {
            log.drained: log.key
            for log in self._logs.values()
            if log.drained and log.found.stat.st_mtime < old and not log.contents
        }
        return {
            "bookmark logs": self._bookmarks.to_bytes(),
            "bookmark finished files": json.dumps(finished).encode(),
        }

    def close(self) -> None:
        for log in self._active:
            log.close()


def _holds_flows(path: Path) -> bool:
    with closing(Contents(path)) as contents, suppress(InputError):
        head = up_to_last_line(contents.head()[1])
        return len(LineParser(str(path), head).parse(head)) > 0
    return False


def _identity(found: Found) -> object:
    """The same for a file under any name, where the file system numbers its files."""
    return (found.stat.st_dev, found.stat.st_ino) if found.stat.st_ino else os.fspath(found.path)
