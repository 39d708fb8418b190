"""Output that goes on for weeks, and must be known to have arrived."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from tocsin.cli._console import CLEAR_LINE
from tocsin.cli._files import send
from tocsin.errors import InputError


@contextmanager
def appending(path: Path | None) -> Iterator[Callable[[Iterable[str]], None]]:
    """A function that returns only once its lines are written, and raises if they cannot be."""
    if path is None:
        yield partial(_to_stream, sys.stdout, "stdout")
    elif path.is_file() or not path.exists():
        _to_file(path, [])  # fail now, and not at the first incident
        yield partial(_to_file, path)
    else:  # a device or a pipe
        with path.open("w", encoding="utf-8") as stream:
            yield partial(_to_stream, stream, str(path))


def _to_file(path: Path, lines: Iterable[str]) -> None:
    # Opened each time, so that the file can be rotated.
    with path.open("a+b") as file:
        if size := file.seek(0, os.SEEK_END):
            file.seek(size - 1)
        ending = b"" if file.read(1) in (b"", b"\n") else b"\n"  # of a line that a kill cut off
        file.write(ending + "".join(f"{line}\n" for line in lines).encode())
        file.flush()
        os.fsync(file.fileno())


def _to_stream(stream: TextIO, name: str, lines: Iterable[str]) -> None:
    if stream.isatty():
        stream.write(CLEAR_LINE)  # the status line
    if not send(lines, stream):
        raise InputError(f"{name}: nothing is reading it any more")
