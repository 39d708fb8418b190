"""Holding on to the rows of large frames, with as little memory and copying as will do."""

from pathlib import Path

import polars as pl

from tocsin.errors import InputError

Columns = dict[str, pl.Series]


def detached(frame: pl.DataFrame) -> pl.DataFrame:
    """Copy the text, which after a filter still points into the buffers that it was read in."""
    return frame.with_columns(pl.col(pl.String) + "")


def put_aside(frame: pl.DataFrame, path: Path, block: int | None = None) -> None:
    """Write to a file in a temporary folder, in blocks of so many rows."""
    try:
        frame.write_ipc(path, record_batch_size=block)
    except OSError as error:
        raise InputError(
            f"{path.parents[1]}: cannot hold temporary files ({error}); "
            "set TMPDIR to a folder with more room"
        ) from None


def split(columns: Columns, kept: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The kept rows and the rest. `columns` is emptied as it goes, so that little is held twice."""
    staying, leaving, dropped = [], [], ~kept
    for name in list(columns):
        column = columns.pop(name)
        staying.append(column.filter(kept))
        leaving.append(column.filter(dropped))
    return pl.DataFrame(staying), pl.DataFrame(leaving)
