"""Reading one log file onwards from where its log was left."""

import hashlib
import json
import time
import zlib
from dataclasses import astuple, dataclass, field
from typing import Self

from tocsin.errors import InputError
from tocsin.features.fields import END
from tocsin.flows import LineParser
from tocsin.flows.records import EVERYTHING, FLOWS, Batch
from tocsin.watch._contents import BLOCK_BYTES, HEAD_BYTES, Contents, beginning, up_to_last_line
from tocsin.watch._finding import Found, signature
from tocsin.watch._stats import Stats

_CHECKED_BYTES = 256
_RETRY_SECONDS = 5  # for a file that cannot be opened, or is still being compressed


@dataclass
class Position:
    offset: int = 0  # in the uncompressed text
    rows: int = 0
    check: int = 0  # of the bytes just before the offset
    inode: int = 0  # of the file that was last read
    needed: float = field(default_factory=time.time)  # when a file last held this log


@dataclass
class Bookmarks:
    """What must outlive the process. A log is known by its beginning, whatever its file's name."""

    positions: dict[str, Position] = field(default_factory=dict)
    since: dict[str, float] = field(default_factory=dict)  # when each input was first watched
    # A log that is truncated in place goes on without its header, so each name's last is kept.
    headers: dict[str, str] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        positions = {key: astuple(it) for key, it in self.positions.items()}
        return json.dumps([positions, self.since, self.headers]).encode()

    @classmethod
    def from_bytes(cls, data: bytes | None) -> Self:
        positions, since, headers = json.loads(data or "[{}, {}, {}]")
        return cls({key: Position(*it) for key, it in positions.items()}, since, headers)


class Log:
    """A file that may hold a flow log. Files that hold the same log share its position."""

    def __init__(self, found: Found, origin: str, bookmarks: Bookmarks, stats: Stats) -> None:
        self.found, self.origin = found, origin
        self.key = ""  # empty unless it is a log that is to be read
        self.refusal: str | None = None  # why it is not a flow log
        self.drained = ""  # the file's signature when it last had nothing more to give
        self.retry_at = 0.0
        self.clock = 0.0  # about the time of the flows that come next; with no flows, it stays 0
        self.contents: Contents | None = None
        self._bookmarks, self._stats = bookmarks, stats
        self._start, self._head, self._beginning = 0, b"", b""
        self._borrowed = False  # whether `_head` is an earlier log's
        self._refused = b"", 0  # the beginning that was not recognised, and its head's size
        self._parser: LineParser | None = None
        self._parsed_to = 0  # the offset at which `_parser` can go on
        self._read_before = False  # whether it is an archive of a log that was read to its end
        self._told: str | None = None  # the latest failure

    @property
    def name(self) -> str:
        return str(self.found.path)

    @property
    def ready(self) -> bool:
        return self.drained != signature(self.found.stat) and time.monotonic() >= self.retry_at

    @property
    def backlog(self) -> int:
        if self.contents and self.contents.compressed:
            return max(self.found.stat.st_size - self.contents.stored_position(), 0)
        position = self._bookmarks.positions.get(self.key)
        return max(self.found.stat.st_size - (position.offset if position else 0), 0)

    def close(self) -> None:
        if self.contents:
            self.contents.close()
        self.contents, self._parser, self._head = None, None, b""

    def reconsider(self) -> bool:
        """Forget a refusal that a header could overturn, and say whether there was one."""
        if headless := self._refused[0][:1] not in (b"", b"#", b"{"):
            self._refused, self.drained = (b"", 0), ""
        return headless

    def examine(self) -> bool:
        """Open the file and find out which log it now holds. False if there is nothing to read."""
        try:
            if not self.contents:
                self.contents, self._beginning = Contents(self.found.path), b""
                if self.contents.stat().st_ino != self.found.stat.st_ino:
                    raise FileNotFoundError  # it has just been renamed, and will be found again
            if not self._still_begins_so(self.contents):
                self._identify(self.contents)
        except OSError as error:
            self._stumble(error)
            return False
        if not self.key:
            self._rest(self.contents)
        return bool(self.key)

    def read(self) -> list[Batch] | None:
        """The records in the next block of whole lines."""
        if not self.examine() or not (contents := self.contents):
            return None
        try:
            return self._read(contents)
        except OSError as error:
            self._stumble(error)
            return None

    def _still_begins_so(self, contents: Contents) -> bool:
        known = self._beginning
        return bool(known) and (
            contents.compressed or contents.at(self._start, len(known)) == known
        )

    def _identify(self, contents: Contents) -> None:
        self.found = self.found._replace(stat=contents.stat())
        self._start, head = contents.head()
        if contents.compressed and contents.exhausted and not contents.fault:
            head += b"\n"
        self.key, self._beginning = "", beginning(head)
        self._parser, self._parsed_to, self._read_before = None, 0, False
        if not self._beginning:
            self.refusal = "not a flow log" if len(head) >= HEAD_BYTES else None
            return
        key = hashlib.blake2b(self._beginning, digest_size=8).hexdigest()
        positions, stat = self._bookmarks.positions, self.found.stat
        archived_before = (
            not self.found.named and stat.st_mtime < self._bookmarks.since[self.origin]
        )
        if archived_before and key not in positions:
            return
        if not self._recognise(up_to_last_line(head)):
            return
        self.key = key
        position = positions.setdefault(key, Position())
        if not position.offset:
            ends = self._new_parser(0).parse(self._head).select(END.min())
            self.clock = 0.0 if self._borrowed else ends.item() or 0.0
        elif contents.compressed and contents.surely_ends_at(position.offset):
            self._read_before = True

    def _recognise(self, head: bytes) -> bool:
        path = self.found.path
        name = json.dumps([self.origin, path.name.partition(".")[0]])
        header = self._bookmarks.headers.get(name, "").encode("latin-1")
        # Trying again on a longer head may help, but not at every write to Zeek's weird.log.
        if self._refused[0] == self._beginning and len(head) < 2 * self._refused[1]:
            return False
        self._head, self._borrowed, self.refusal = head, False, None
        try:
            LineParser(self.name, head)
        except InputError as error:
            if not _could_follow(header, self._beginning):
                self.refusal = str(error).removeprefix(f"{self.name}: ")
                self._refused = self._beginning, len(head)
                return False
            self._head, self._borrowed = header, True
            return True
        if not head.lstrip().startswith(b"{"):
            self._bookmarks.headers[name] = self._beginning.decode("latin-1")
        return True

    def _new_parser(self, offset: int, rows: int = 0) -> LineParser:
        midway = self._borrowed or offset > self._start
        return LineParser(
            self.name, self._head, resume_at=rows if midway else None, kinds=EVERYTHING
        )

    def _read(self, contents: Contents) -> list[Batch] | None:
        if self._read_before:
            self._rest(contents)
            return None
        self.found = self.found._replace(stat=contents.stat())
        position = self._bookmarks.positions[self.key]
        offset = max(position.offset, self._start)
        # The last bytes that were read are read again, to see that they are still the same.
        behind = min(offset - self._start, _CHECKED_BYTES)
        data = contents.at(offset - behind, behind + BLOCK_BYTES)
        if not self._still_begins_so(contents):  # truncated this very moment
            return None
        if len(data) < behind or zlib.crc32(data[:behind]) != position.check:
            self._diverged(contents, position, shorter=len(data) < behind)
            return None
        complete = contents.compressed and contents.exhausted and not contents.fault
        end = len(data) if complete else max(data.rfind(b"\n") + 1, behind)
        if end == behind and len(data) == behind + BLOCK_BYTES:
            self._stats.fail(self.name, f"a line is longer than {BLOCK_BYTES >> 20} MiB")
            end, lines = len(data), b""
        else:
            lines = data[behind:end]
        flows = self._parse(lines, offset, position) if lines else None
        position.offset = self._parsed_to = offset + end - behind
        position.check = zlib.crc32(data[max(end - _CHECKED_BYTES, 0) : end])
        position.inode = self.found.stat.st_ino
        if len(data) < behind + BLOCK_BYTES:
            self._rest(contents)
        return flows

    def _parse(self, lines: bytes, offset: int, position: Position) -> list[Batch]:
        if self._parser is None or self._parsed_to != offset:
            self._parser = self._new_parser(offset, position.rows)
        report = self._parser.report
        flows = self._parser.parse(lines)
        self._stats.absorb(report, report.records - position.rows)
        position.rows = report.records
        self.clock = flows.select(END.median()).item() or self.clock
        return [*self._parser.take_records(), Batch(FLOWS, flows)]

    def _diverged(self, contents: Contents, position: Position, *, shorter: bool) -> None:
        """The file begins like the log, but does not hold what was last read of it."""
        inode = self.found.stat.st_ino
        if position.inode == inode and not contents.compressed:
            self._bookmarks.positions[self.key] = Position()  # written anew
        elif shorter:
            self._rest(contents)  # a copy, which may still be being made
        else:
            self.key = f"{self.key}-{inode:x}"  # another log after all
            self._bookmarks.positions.setdefault(self.key, Position())

    def _rest(self, contents: Contents) -> None:
        """Leave the file alone until it changes, or for a while if it is still being packed."""
        stat = self.found.stat
        if contents.fault and time.time() - stat.st_mtime < _RETRY_SECONDS:
            self.retry_at = time.monotonic() + _RETRY_SECONDS
        else:
            self.drained = signature(stat)
            if contents.fault and (self.key or not self._beginning):
                self._stats.fail(self.name, contents.fault)
        if contents.compressed or not self.key:
            self.close()

    def _stumble(self, error: OSError) -> None:
        self.close()
        self.retry_at = time.monotonic() + _RETRY_SECONDS
        cause = error.strerror or str(error)
        if not isinstance(error, FileNotFoundError) and cause != self._told:
            self._stats.fail(self.name, cause)
            self._told = cause


def _could_follow(header: bytes, lines: bytes) -> bool:
    """Whether headless lines have the shape of the record that ends an earlier log's beginning."""
    if not header or lines.startswith(b"#"):
        return False
    record, other = (it.splitlines()[-1] for it in (header, lines))
    separator = max((b"\t", b",", b" ", b"|", b";"), key=record.count)
    return record.count(separator) == other.count(separator)
