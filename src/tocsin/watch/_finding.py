"""Which files could be an input's logs, at a cost that does not grow with the archive."""

import heapq
import os
import re
import time
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from tocsin.flows import ZEEK_LOG_NAMES as FOLLOWED

# Between sweeps, only folders that have changed and this many newest files are looked at.
SWEEP_SECONDS = 60
_NEWEST = 200
_COARSEST_CLOCK = 3  # seconds: a folder can change twice within one tick of its file system's
_DATED = re.compile(r"\d{4}-\d\d-\d\d")


class Found(NamedTuple):
    path: Path
    stat: os.stat_result
    named: bool  # the input itself or inside it, as opposed to a place where logs are rotated to


class _Listing(NamedTuple):
    modified: int | None
    folders: list[Path]
    files: list[Path]


class Finder:
    """The files of one input: a folder, or a log that need not exist yet."""

    def __init__(self, name: str) -> None:
        self.name, self._path = name, Path(name)
        self.files: dict[Path, Found] = {}
        self.refused: dict[Path, str] = {}  # folders that cannot be listed, and why
        self._listings: dict[Path, _Listing] = {}
        self._visited: dict[Path, tuple[int, int]] = {}
        self._fresh: dict[Path, Found | None] = {}  # None for a file that is gone
        self._newest: set[Path] = set()
        self._swept = -float("inf")

    def changes(self) -> list[Found]:
        """The files that have appeared or changed since the last call. A sweep gives them all."""
        if sweep := time.monotonic() - self._swept > SWEEP_SECONDS:
            self._swept = time.monotonic()
            self._listings, self.files = {}, {}
        self.refused, self._visited, self._fresh = {}, {}, {}
        self._search()
        for folder in self._listings.keys() - self._visited.keys():
            self._fresh |= dict.fromkeys(self._listings.pop(folder).files)
        for path in (self._newest & self.files.keys()) - self._fresh.keys():
            self._fresh[path] = _look_at(path, self.files[path].named)
        changed = []
        for path, found in self._fresh.items():
            old = self.files.pop(path, None)
            if found:
                self.files[path] = found
                if old is None or signature(old.stat) != signature(found.stat):
                    changed.append(found)
        if sweep or any(it.path not in self._newest for it in changed):
            newest = heapq.nlargest(_NEWEST, self.files.values(), key=lambda it: it.stat.st_mtime)
            self._newest = {it.path for it in newest}
        return changed

    def _search(self) -> None:
        path = self._path
        if path.is_dir():
            self._walk(path, None)
            folder, rotated = path, re.compile(rf"({'|'.join(FOLLOWED)})\.")
        else:
            # eve.json.1, eve.json-20260302.gz, conn.2026-03-02-09-00-00.log, conn.09:00:00-...
            stem = re.escape(path.name.partition(".")[0])
            rotated = re.compile(rf"{re.escape(path.name)}($|[.-])|{stem}[._-]\d")
            self._walk(folder := path.parent, rotated)
            self._fresh[path] = _look_at(path, True)  # even if its folder cannot be listed
        if folder.absolute().name == "current":  # Zeek's archive is beside it
            self._walk(folder.absolute().parent, rotated)

    def _walk(self, folder: Path, rotated: re.Pattern[str] | None) -> None:
        """Take every file, or if given a pattern, those with such a name here and by date."""
        try:
            stat = folder.stat()
            if stat.st_ino and (stat.st_dev, stat.st_ino) in self._visited.values():
                return  # a link has led back here
            self._visited[folder] = stat.st_dev, stat.st_ino
            modified, folders, files = self._listings.get(folder, (None, [], []))
            if modified != stat.st_mtime_ns or abs(time.time() - stat.st_mtime) < _COARSEST_CLOCK:
                entries = sorted(folder.iterdir())
                self._fresh |= dict.fromkeys(files)
                folders, files = self._sort_out(entries, rotated)
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                self.refused[folder] = error.strerror or str(error)
            return
        self._listings[folder] = _Listing(stat.st_mtime_ns, folders, files)
        for inner in folders:
            self._walk(inner, rotated)

    def _sort_out(
        self, entries: list[Path], rotated: re.Pattern[str] | None
    ) -> tuple[list[Path], list[Path]]:
        folders, files = [], []
        for path in entries:
            dated = _DATED.fullmatch(path.name)
            wanted = rotated.match(path.name) if rotated else not path.name.startswith(".")
            if (wanted or dated) and (found := _look_at(path, not rotated or path == self._path)):
                if S_ISDIR(found.stat.st_mode) and (dated or not rotated):
                    folders.append(path)
                elif S_ISREG(found.stat.st_mode) and wanted:
                    files.append(path)
                    self._fresh[path] = found
        return folders, files


def _look_at(path: Path, named: bool) -> Found | None:
    try:
        return Found(path, path.stat(), named)
    except OSError:
        return None


def signature(stat: os.stat_result) -> str:
    """Changes when the file is written to or replaced, but not when it is renamed."""
    return f"{stat.st_ino:x}-{stat.st_size:x}-{stat.st_mtime_ns:x}"
