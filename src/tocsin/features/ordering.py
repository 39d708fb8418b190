"""Put flows in order of their ends, however they were split among files and batches."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import polars as pl

from tocsin.features.fields import AS_CODES, END
from tocsin.files import temporary_folder
from tocsin.frames import put_aside, regroup

_RUN = 98_304  # rows that are sorted together, which takes a few copies of them
_BLOCK = 16_384  # rows that are read back together


def in_order(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield the untimed records, and then slices of time, within which there is no order."""
    return _through_disk(chain.from_iterable(map(_timed_apart, regroup(batches, _RUN))))


def _untimed(records: pl.DataFrame) -> bool:
    return records["ts"].has_nulls()


def _timed_apart(batch: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield a batch's untimed records, and then the others with their `end`. Neither is empty."""
    if _untimed(batch):
        yield batch.filter(pl.col("ts").is_null())
        batch = batch.drop_nulls("ts")
    if len(batch):
        yield batch.with_columns(AS_CODES, end=END)


def _through_disk(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Sorted runs wait in a temporary folder that only its owner can read."""
    with ExitStack() as stack:
        folder = cache(lambda: stack.enter_context(temporary_folder()))
        runs: list[_SortedRun] = []
        unwritten: list[pl.DataFrame] = []  # the last batch, so that a small input needs no disk

        def write() -> None:
            if unwritten:
                runs.append(_SortedRun(unwritten.pop(), Path(folder(), str(len(runs)))))

        for batch in batches:
            if _untimed(batch):
                yield batch
            else:
                write()
                unwritten.append(batch)
        if runs:
            write()
            slices = (_read_slice(runs, *bounds) for bounds in _slice_bounds(runs, _RUN))
            yield from filter(len, slices)
        yield from unwritten


class _SortedRun:
    """Flows on disk in order of their ends, with the time at which each block begins."""

    def __init__(self, flows: pl.DataFrame, path: Path) -> None:
        flows = flows.sort("end", maintain_order=True)
        put_aside(flows, path, _BLOCK)
        self.path = path
        self.block_starts = flows["end"].gather_every(_BLOCK).to_numpy()
        self.last = flows["end"][-1]

    def between(self, start: float, stop: float) -> pl.LazyFrame:
        first, after = np.searchsorted(self.block_starts, [start, stop]).tolist()
        first = max(first - 1, 0)
        blocks = pl.scan_ipc(self.path, glob=False).slice(first * _BLOCK, (after - first) * _BLOCK)
        return blocks.filter(pl.col("end").is_between(start, stop, closed="left"))


def _slice_bounds(runs: list[_SortedRun], rows: int) -> list[tuple[float, float]]:
    starts = np.sort(np.concatenate([[], *(run.block_starts for run in runs)]))
    cuts = [*np.unique(starts[:: max(rows // _BLOCK, 1)]).tolist(), np.inf]
    return list(pairwise(cuts))


def _read_slice(runs: list[_SortedRun], start: float, stop: float) -> pl.DataFrame:
    overlapping = [run for run in runs if run.block_starts[0] < stop and run.last >= start]
    return pl.concat(run.between(start, stop) for run in overlapping).collect()
