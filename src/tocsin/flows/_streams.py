"""Stored bytes, from a file or a pipe, as a decompressed stream."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from tocsin.flows._remote import Remote
from tocsin.flows.limits import MAX_LINE_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD_BYTES = 256 << 10
BLOCK_BYTES = 8 << 20

_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_STREAM_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)


class UnreadableError(Exception):
    """An input is of a known kind but cannot be read (further). The message is the cause."""


class UnrecognisedError(Exception):
    """An input is of no kind that Tocsin reads. The message says what it is instead."""


class Stream(io.RawIOBase):
    """A stream that can look ahead, counts its bytes, and hands over all that precedes a fault."""

    midway = False  # whether it starts past a file's header

    def __init__(self, source: Any) -> None:
        self.consumed = 0
        self._source = source
        self._ahead = b""
        self._fault: Exception | None = None

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, or all that are left, without consuming them."""
        self._ahead += self._gather(size - len(self._ahead))
        return self._ahead[:size]

    def read(self, size: int = -1, /) -> bytes:
        """What is at hand, up to `size` bytes: on a live pipe it does not wait for more."""
        if size < 0:
            return self.readall()
        if self._ahead:
            data, self._ahead = self._ahead[:size], self._ahead[size:]
        else:
            data = self._pull(size)
        if not data and size and self._fault:
            raise self._fault
        self.consumed += len(data)
        return data

    read1 = read

    def readinto(self, buffer: Any, /) -> int:
        if self._ahead or self._fault:
            data = self.read(len(buffer))
            memoryview(buffer).cast("B")[: len(data)] = data
            return len(data)
        size = self._guarded(self._source.readinto1, buffer)  # spares a large capture two copies
        self.consumed += size or 0
        return self.readinto(buffer) if size is None else size

    readinto1 = readinto

    def head(self) -> bytes:
        """Enough of the start to tell the format by, with at least one whole line of text."""
        head = self.peek(HEAD_BYTES)
        if len(head) == HEAD_BYTES and head.count(b"\n") < 2:
            head = self.peek(MAX_LINE_BYTES + 1)
        if self._fault and len(head) < HEAD_BYTES and b"\n" not in head:
            raise UnreadableError(str(self._fault))
        return head.removeprefix(codecs.BOM_UTF8)

    def chunks(self) -> Iterator[bytes]:
        """The rest of a text in large pieces, cut anywhere."""
        chunk, self._ahead = self.peek(max(BLOCK_BYTES, len(self._ahead))), b""
        while chunk:
            first = self.consumed == 0
            self.consumed += len(chunk)
            yield chunk.removeprefix(codecs.BOM_UTF8) if first else chunk
            chunk = self._gather(BLOCK_BYTES)
        if self._fault:
            raise UnreadableError(str(self._fault))

    def _pull(self, size: int) -> bytes:
        return b"" if self._fault else self._guarded(self._source.read1, size) or b""

    def _guarded(self, read: Callable[[Any], Any], argument: object) -> Any:
        """Read, or return None and keep the fault until all that precedes it is consumed."""
        try:
            return read(argument)
        except EOFError:
            self._fault = EOFError("the compressed data is cut off")
        except _STREAM_ERRORS as error:
            self._fault = OSError(getattr(error, "strerror", None) or f"damaged data ({error})")
        return None

    def _gather(self, size: int) -> bytes:
        pieces = []
        while size > 0 and (piece := self._pull(size)):
            pieces.append(piece)
            size -= len(piece)
        return b"".join(pieces)


class _Stretch(Stream):
    """The lines of a plain file that end between two offsets."""

    def __init__(self, file: BinaryIO, start: int, stop: int | None) -> None:
        super().__init__(file)
        self.midway = start > 0
        self._start, self._stop = start, stop

    def chunks(self) -> Iterator[bytes]:
        lead = min(self._start, MAX_LINE_BYTES + 1)
        self._source.seek(self._start - lead)
        rest = self._gather(lead).rpartition(b"\n")[2]
        position, stop = self._start, self._stop or sys.maxsize
        while chunk := self._gather(min(BLOCK_BYTES, stop - position)):
            first, position = position == 0, position + len(chunk)
            chunk, rest = rest + (chunk.removeprefix(codecs.BOM_UTF8) if first else chunk), b""
            if position == stop and b"\n" not in chunk:
                raise long_line()
            yield chunk[: chunk.rfind(b"\n") + 1] if position == stop else chunk
        if self._fault:
            raise UnreadableError(str(self._fault))


def decompressed(raw: Stream) -> Stream:
    """The stream itself, or what it holds if it is compressed."""
    start = raw.peek(6)
    for magic, decompressor in _DECOMPRESSORS.items():
        if start.startswith(magic):
            return Stream(decompressor(raw))
    return raw


def whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Regroup pieces of text into blocks that end with a line."""
    rest = b""
    for chunk in chunks:
        end = chunk.rfind(b"\n") + 1
        if end:
            block, rest = b"".join((rest, memoryview(chunk)[:end])), chunk[end:]
            sound = _before_long_line(block)
            if sound:
                yield block[:sound]
            if sound < len(block):
                raise long_line()
        else:
            rest += chunk
        if len(rest) > MAX_LINE_BYTES:
            raise long_line()
    if rest:
        yield rest + b"\n"


def long_line() -> UnreadableError:
    return UnreadableError(f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")


def _before_long_line(block: bytes) -> int:
    start = 0
    while end := block.rfind(b"\n", start, start + MAX_LINE_BYTES + 1) + 1:
        start = end
    return start


class Stored:
    """Where an input's bytes are: a file, which can be read again, or a pipe, which cannot."""

    def __init__(self, path: Path | Remote | None) -> None:
        self.path = path  # None is standard input
        self.rereadable = path is not None and path.is_file()
        self.size = path.stat().st_size if path and self.rereadable else None
        self.compressed = False
        self.stretch: tuple[int, int | None] | None = None  # all that is to be read of a plain file
        self._raw: Stream | None = None
        self._pipe: Stream | None = None

    @property
    def position(self) -> int:
        return self._raw.consumed if self._raw else 0

    @property
    def midway(self) -> bool:
        return bool(self.stretch and self.stretch[0])

    def rewind(self) -> None:
        if self.rereadable:
            self._raw = None

    @contextmanager
    def open(self) -> Iterator[Stream]:
        """The decompressed bytes. A pipe stays open, so that what was peeked at is not lost."""
        if self._pipe is not None:
            yield self._pipe
            return
        try:
            file = self.path.open("rb") if self.path else sys.stdin.buffer
        except OSError as error:
            raise UnreadableError(f"cannot be opened: {error.strerror}") from error
        try:
            stream = self._decompress(cast(BinaryIO, file))
            if not self.rereadable:
                self._pipe = stream
            yield stream
        finally:
            if self.rereadable:
                file.close()

    def _decompress(self, file: BinaryIO) -> Stream:
        if self.stretch:
            return _Stretch(file, *self.stretch)
        self._raw = raw = Stream(file)
        stream = decompressed(raw)
        self.compressed = stream is not raw
        return stream
