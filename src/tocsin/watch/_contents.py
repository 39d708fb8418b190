"""A log file's bytes, compressed or not, and the beginning by which the log is known."""

import io
import os
from pathlib import Path

from tocsin.flows import Stream, decompressed
from tocsin.flows.limits import MAX_LINE_BYTES

HEAD_BYTES = 256 << 10
BLOCK_BYTES = MAX_LINE_BYTES


class _Unbuffered(io.FileIO):
    """A buffer would go on showing what a file held before it was truncated."""

    read1, readinto1 = io.FileIO.read, io.FileIO.readinto


class Contents:
    """An open file, which stays readable when it is renamed or removed."""

    def __init__(self, path: Path) -> None:
        self._file = _Unbuffered(path)
        self.fault: str | None = None  # why compressed data stopped short
        self.exhausted = False  # whether the last read of compressed data reached its end
        self._rewind()

    def _rewind(self) -> None:
        self._file.seek(0)
        raw = Stream(self._file)
        self._stream = decompressed(raw)
        self.compressed = self._stream is not raw

    def close(self) -> None:
        self._file.close()

    def stat(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def stored_position(self) -> int:
        return self._file.tell()

    def at(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes. In a compressed file, going backwards means starting again."""
        if not self.compressed:
            self._file.seek(offset)
            return self._file.read(size)
        if offset < self._stream.consumed:
            self._rewind()
        stream, data = self._stream, b""
        try:
            while (gap := offset - stream.consumed) and stream.read(min(gap, BLOCK_BYTES)):
                pass
            data = stream.peek(size)
            self.exhausted = len(data) < size
            if self.exhausted and size > HEAD_BYTES:
                stream.readall()  # raises if the end is not a proper one
        except (OSError, EOFError) as error:
            self.fault, self.exhausted = str(error), True
        return data

    def surely_ends_at(self, offset: int) -> bool:
        """gzip ends with its length, which spares unpacking a log that was read as it grew."""
        self._file.seek(0)
        is_gzip = self._file.read(2) == b"\x1f\x8b"
        self._file.seek(max(self.stat().st_size - 4, 0))
        length = int.from_bytes(self._file.read(4), "little")
        self._rewind()
        return is_gzip and length == offset % 2**32

    def head(self) -> tuple[int, bytes]:
        """Where the text starts, and its first whole lines.

        A writer that does not append goes on at its old place in a truncated file, after zeros.
        """
        start = 0
        while (data := self.at(start, HEAD_BYTES)).startswith(b"\0"):
            start += len(data) - len(data.lstrip(b"\0"))
        if len(data) == HEAD_BYTES and not beginning(data):
            data = self.at(start, BLOCK_BYTES)
        return start, data


def beginning(head: bytes) -> bytes:
    """A log's header and first record, or nothing until they are whole.

    It is the same in every renamed, copied or compressed form of a log, and differs between logs.
    """
    size, above = 0, False
    for line in io.BytesIO(head):
        if not line.endswith(b"\n"):
            break
        size += len(line)
        if line.isspace():
            continue
        # A first line that is not JSON may be the names of the columns.
        if not line.startswith(b"#") and (above or line.lstrip().startswith(b"{")):
            return head[:size]
        above = True
    return b""


def up_to_last_line(data: bytes) -> bytes:
    return data[: data.rfind(b"\n") + 1]
