"""Put flows in order of their ends, however they were split among files and batches."""

import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from tocsin.features.traits import AS_CODES, END, add_traits, prepare

STEP = 131_072
_RUN = STEP // 2  # rows that are sorted together, which takes a few copies of them
_BLOCK = 16_384  # rows that are read back together


def regroup(batches: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Yield the same rows in batches of one size, but for the last."""
    held: list[pl.DataFrame] = []
    count = 0
    for batch in batches:
        held.append(batch)
        count += len(batch)
        while count >= rows:
            joined = pl.concat(held)
            yield joined.head(rows)
            held, count = [joined.slice(rows)], count - rows
    if count:
        yield pl.concat(held)


def steps(
    batches: Iterable[pl.DataFrame], local: Sequence[str] = ()
) -> Generator[pl.DataFrame, None, None]:
    """Yield prepared flows in order of their ends, `STEP` at a time. Untimed records come first.

    Input beyond one run is sorted in runs, which wait in a temporary folder that only its owner
    can read.
    """
    with ExitStack() as stack:
        runs: list[SortedRun] = []
        for batch in regroup(batches, _RUN):
            full = len(batch) == _RUN
            if batch["ts"].has_nulls():
                yield add_traits(batch.filter(pl.col("ts").is_null()), local)
                batch = batch.drop_nulls("ts")
            if batch.is_empty():
                continue
            if not (runs or full):
                yield prepare(batch, local)
                return
            if not runs:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tocsin-"))
            runs.append(SortedRun(batch, Path(folder, str(len(runs)))))
            del batch
        slices = (read_slice(runs, *bounds) for bounds in slice_bounds(runs, _RUN))
        yield from regroup((prepare(flows, local) for flows in slices if len(flows)), STEP)


class SortedRun:
    """Flows on disk in order of their ends, with the time at which each block begins."""

    def __init__(self, flows: pl.DataFrame, path: Path) -> None:
        flows = flows.with_columns(AS_CODES, end=END).sort("end")
        flows.write_ipc(path, record_batch_size=_BLOCK)
        self.path = path
        self.block_starts = flows["end"].gather_every(_BLOCK).to_numpy()
        self.last = flows["end"][-1]

    def between(self, start: float, stop: float) -> pl.LazyFrame:
        first, after = np.searchsorted(self.block_starts, [start, stop]).tolist()
        first = max(first - 1, 0)
        blocks = pl.scan_ipc(self.path, glob=False).slice(first * _BLOCK, (after - first) * _BLOCK)
        return blocks.filter(pl.col("end").is_between(start, stop, closed="left"))


def slice_bounds(runs: list[SortedRun], rows: int) -> list[tuple[float, float]]:
    starts = np.sort(np.concatenate([[], *(run.block_starts for run in runs)]))
    cuts = [*np.unique(starts[:: max(rows // _BLOCK, 1)]).tolist(), np.inf]
    return list(pairwise(cuts))


def read_slice(runs: list[SortedRun], start: float, stop: float) -> pl.DataFrame:
    overlapping = [run for run in runs if run.block_starts[0] < stop and run.last >= start]
    return pl.concat(run.between(start, stop) for run in overlapping).collect()
