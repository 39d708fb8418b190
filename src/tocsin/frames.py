"""Moving the rows of large frames about, with as little memory and copying as will do."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from tocsin.errors import InputError


def detached(frame: pl.DataFrame) -> pl.DataFrame:
    """Copy the text, which after a filter still points into the buffers that it was read in."""
    return frame.with_columns(pl.col(pl.String) + "")


def regroup(batches: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Join small batches, and cut large ones, to between half and twice so many rows."""
    held: list[pl.DataFrame] = []
    count = 0
    for batch in batches:
        for piece in batch.iter_slices(rows) if len(batch) > 2 * rows else [batch]:
            held.append(piece)
            count += len(piece)
            if 2 * count >= rows:
                yield pl.concat(held, how="vertical_relaxed")
                held, count = [], 0
    if count:
        yield pl.concat(held, how="vertical_relaxed")


def to_bytes(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    # A slice would otherwise be written with all the text of the frame that it was cut from.
    frame.write_ipc(buffer, compression="lz4", compat_level=pl.CompatLevel.oldest())
    return buffer.getvalue()


def to_frame(data: bytes) -> pl.DataFrame:
    return pl.read_ipc(data)


def put_aside(data: pl.DataFrame | bytes, path: Path, block: int | None = None) -> None:
    """Write to a file in a temporary folder; a frame, in blocks of so many rows."""
    try:
        if isinstance(data, bytes):
            path.write_bytes(data)
        else:
            data.write_ipc(path, record_batch_size=block)
    except OSError as error:
        raise InputError(
            f"{path.parents[1]}: cannot hold temporary files ({error}); "
            "set TMPDIR to a folder with more room"
        ) from None
