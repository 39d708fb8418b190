"""Inputs named by a URL, reached through fsspec."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.I)
# Some file systems would fetch 50 MB to show the head of a file.
_READ_AHEAD = 1 << 20


@contextmanager
def storage_errors() -> Iterator[None]:
    """Each of fsspec's file systems raises its own library's errors. Make them all `OSError`."""
    try:
        yield
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        if isinstance(error, FileNotFoundError):
            cause = "no such file or folder"
        raise OSError(None, cause or type(error).__name__) from error


def locate(name: str) -> "Path | Remote":
    if not _URL.match(name):
        return Path(name)
    try:
        from fsspec import url_to_fs
        from fsspec.implementations.local import LocalFileSystem
    except ImportError:
        raise OSError(
            None, "a URL needs fsspec; in Tocsin's source, pip install '.[cluster]'"
        ) from None
    with storage_errors():
        system, path = url_to_fs(name)
        if isinstance(system, LocalFileSystem):
            return Path(path)
        return Remote(name, system, path, system.info(path))


@dataclass(frozen=True)
class Remote:
    """A file or folder that exists, with as much of `Path` as opening inputs takes."""

    url: str
    system: Any = field(repr=False)
    path: str
    info: dict[str, Any] = field(repr=False)

    def __str__(self) -> str:
        return self.url

    @property
    def name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2]

    def absolute(self) -> "Remote":
        return self

    def exists(self) -> bool:
        return True

    def is_file(self) -> bool:
        return not self.is_dir()

    def is_dir(self) -> bool:
        return bool(self.info["type"] == "directory")

    def is_symlink(self) -> bool:
        return bool(self.info.get("islink"))

    def stat(self) -> SimpleNamespace:
        return SimpleNamespace(st_size=self.info.get("size"))

    def iterdir(self) -> Iterator["Remote"]:
        with storage_errors():
            entries = self.system.ls(self.path, detail=True)
        for info in entries:
            path = info["name"].rstrip("/")
            if path != self.path.rstrip("/"):  # an object store may list a folder's own marker
                url = f"{self.url.removesuffix('/')}/{path.rpartition('/')[2]}"
                yield Remote(url, self.system, path, info)

    def open(self, mode: str = "rb") -> io.BufferedReader:
        with storage_errors():
            file = self.system.open(self.path, mode, block_size=_READ_AHEAD)
        return io.BufferedReader(_Raw(file))


class _Raw(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence == io.SEEK_END:
            raise io.UnsupportedOperation
        self._position = offset + (self._position if whence == io.SEEK_CUR else 0)
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        with storage_errors():
            if self._file.tell() != self._position:
                self._file.seek(self._position)
            data = self._file.read(len(buffer))
        memoryview(buffer).cast("B")[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
