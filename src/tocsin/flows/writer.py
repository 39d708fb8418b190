"""Writing flows, or any frames with the same columns, as they come."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from queue import Full, Queue
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from tocsin.errors import InputError
from tocsin.files import replacing
from tocsin.flows.schema import FLOW_SCHEMA
from tocsin.flows.spreadsheet import spreadsheet_safe


def write_flows(
    batches: pl.DataFrame | Iterable[pl.DataFrame], path: str | os.PathLike[str]
) -> int:
    """Write a `.parquet` or `.csv` file, and return the number of rows.

    The first batch sets the columns; those that a later one lacks are null. The file appears only
    once it is complete, so an error leaves an existing one as it was.
    """
    write = {".parquet": _write_parquet, ".csv": _write_csv}.get(Path(path).suffix.lower())
    if write is None:
        raise InputError(f"{path}: the name must end in .parquet or .csv")
    rows = 0

    def alike(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        nonlocal rows
        first = next(frames, FLOW_SCHEMA.to_frame())
        for frame in chain([first], frames):
            rows += frame.height
            same = frame.schema == first.schema
            yield frame if same else frame.match_to_schema(first.schema, missing_columns="insert")

    frames = iter([batches] if isinstance(batches, pl.DataFrame) else batches)
    try:
        with replacing(Path(path)) as draft, draft.open("wb") as file:
            write(alike(frames), file)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error
    return rows


def _write_csv(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for index, frame in enumerate(frames):
        # Without its zone a time is several times quicker to format.
        in_utc = pl.selectors.datetime(time_zone="*").dt.epoch("us").cast(pl.Datetime("us"))
        listed = pl.col(pl.List(pl.String)).list.join(" ")
        frame = spreadsheet_safe(frame.with_columns(in_utc, listed))
        frame.write_csv(file, include_header=index == 0, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")


def _write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """Polars pulls its input, so it runs in a thread, compressing while the next batch is made."""
    first = next(frames)
    queue: Queue[pl.DataFrame | None] = Queue(maxsize=1)

    def source(*_: object) -> Iterator[pl.DataFrame]:
        while (frame := queue.get()) is not None:
            yield frame

    def put(frame: pl.DataFrame | None) -> None:
        while not sink.done():  # it ends early only on an error
            with suppress(Full):
                return queue.put(frame, timeout=0.1)
        return None

    scan = register_io_source(source, schema=first.schema)
    with ThreadPoolExecutor(1) as pool:
        sink = pool.submit(scan.sink_parquet, file, compression="snappy", statistics=False)
        try:
            for frame in chain([first], frames):
                put(frame)
                if sink.done():
                    break
        finally:
            put(None)
    try:
        sink.result()
    except pl.exceptions.ComputeError as error:  # how Polars reports a full disk
        raise OSError(str(error)) from error
