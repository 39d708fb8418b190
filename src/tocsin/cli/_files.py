"""Where results go, and the checks that come before any work is done."""

import errno
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from tocsin.cli._options import Format
from tocsin.errors import InputError
from tocsin.files import replacing

if TYPE_CHECKING:
    import polars as pl


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[str | Path | None], site: Path | None = None
) -> None:
    """Refuse an output that cannot be written, or that would take the place of something else."""
    read = [Path(it) for it in inputs if it and Path(it).is_file()]
    read += [*site.glob("site.db*"), *site.glob("tocsin.toml")] if site else []
    seen = set()
    for path in filter(None, outputs):
        if path.is_dir():
            raise InputError(f"{path}: is a folder")
        if path.exists() and not path.is_file():
            continue
        folder = path.resolve().parent
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"{path}: its folder does not exist or cannot be written to")
        if path.resolve() in seen:
            raise InputError(f"{path}: is named for two outputs")
        seen.add(path.resolve())
        if path.exists():
            if any(map(path.samefile, read)) or _is_stdin(path):
                raise InputError(f"{path}: is also an input; choose another name for the output")
            if path.suffix.lower() != ".parquet":
                from tocsin.site.sheet import check_replaceable

                check_replaceable(path)


def _is_stdin(path: Path) -> bool:
    return sys.__stdin__ is not None and os.path.samestat(path.stat(), os.fstat(0))


def write_lines(lines: Iterable[str], out: Path | None = None) -> None:
    if out is not None:
        with replacing(out) as draft, draft.open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
        return
    # If a reader such as `head` has had enough, that must not change the exit status.
    send(lines, sys.stdout)


def send(lines: Iterable[str], stream: TextIO) -> bool:
    """Write and flush, and say whether anything is still reading."""
    try:
        stream.writelines(f"{line}\n" for line in lines)
        stream.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # the second is Windows' word for it
            raise
        # So that the stream can be flushed and closed without another error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True


def wants_colour(out: Path | None) -> bool:
    return out is None and sys.stdout.isatty() and "NO_COLOR" not in os.environ


def write_incidents(incidents: "pl.DataFrame", format: Format, out: Path | None = None) -> None:
    from tocsin.outputs import render_lines, terminal

    if format is Format.table:
        write_lines(terminal.incident_table(incidents, colour=wants_colour(out)), out)
    else:
        write_lines(render_lines(incidents, format.value), out)
