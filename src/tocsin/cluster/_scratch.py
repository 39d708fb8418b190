"""Frames on storage that the client and all workers share."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from tocsin.errors import InputError
from tocsin.files import temporary_folder
from tocsin.flows import storage_errors


class Blob(NamedTuple):
    """Where a stored frame is."""

    file: str
    start: int
    stop: int
    rows: int
    first_row: int = 0  # added to `row`: a stretch of a file cannot know how many came before it


Put = Callable[[pl.DataFrame], Blob]


@dataclass(frozen=True)
class Scratch:
    """One run's folder. Each machine reaches it with its own credentials."""

    url: str

    def _locate(self, file: str = "") -> tuple[Any, str]:
        from fsspec import url_to_fs

        system, folder = url_to_fs(self.url)
        return system, f"{folder}/{file}" if file else folder

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with storage_errors():
                yield
        except OSError as error:
            raise InputError(f"{self.url}: {error.strerror}") from None

    @contextmanager
    def writing(self) -> Iterator[Put]:
        """Store frames in one new file. Its name is random, so a task can safely run twice."""
        name = secrets.token_hex(12)
        system, path = self._locate(name)
        # A local disk is faster than compression, and a network is not.
        compression: Any = "uncompressed" if _is_local(system) else "lz4"
        with self._guarded():
            file = system.open(path, "wb")

        def put(frame: pl.DataFrame) -> Blob:
            data = frame.write_ipc(None, compression=compression).getbuffer()
            start = file.tell()
            with self._guarded():
                file.write(data)
            return Blob(name, start, start + len(data), len(frame))

        try:
            yield put
        finally:
            with self._guarded():
                file.close()

    def fetch(self, blob: Blob) -> bytes:
        system, path = self._locate(blob.file)
        with self._guarded():
            return system.cat_file(path, start=blob.start, end=blob.stop)

    def get(self, blob: Blob) -> pl.DataFrame:
        frame = pl.read_ipc(self.fetch(blob))
        return frame.with_columns(pl.col("row") + blob.first_row) if blob.first_row else frame

    def discard(self, blobs: Iterable[Blob]) -> None:
        """Remove the files that hold these, with all else that is in them."""
        for name in {blob.file for blob in blobs}:
            system, path = self._locate(name)
            with self._guarded(), suppress(FileNotFoundError):
                system.rm_file(path)


def _is_local(system: Any) -> bool:
    from fsspec.implementations.local import LocalFileSystem

    return isinstance(system, LocalFileSystem)


@contextmanager
def new_scratch(parent: str | None) -> Iterator[Scratch]:
    """A new folder in `parent`, or a private temporary one. It is removed afterwards."""
    if parent is None:
        with temporary_folder() as folder:
            yield Scratch(folder)
        return
    scratch = Scratch(f"{parent.removesuffix('/')}/tocsin-{secrets.token_hex(8)}")
    with Scratch(parent)._guarded():
        system, path = scratch._locate()
        system.mkdir(path, create_parents=False)  # a mistyped bucket must not be made
    if _is_local(system):
        scratch = Scratch(path)  # absolute, because workers start in other folders
    try:
        yield scratch
    finally:
        with suppress(OSError), storage_errors():
            system.rm(path, recursive=True)
