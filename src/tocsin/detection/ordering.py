"""Put flows in order of their ends, however they were split among files and batches."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import chain, groupby, pairwise
from pathlib import Path

import numpy as np
import polars as pl

from tocsin.detection.frames import detached, put_aside
from tocsin.features.traits import AS_CODES, END, add_traits, prepare
from tocsin.files import temporary_folder

STEP = 262_144
_RUN = 98_304  # rows that are sorted together, which takes a few copies of them
_BLOCK = 16_384  # rows that are read back together
_SLACK = 131_072  # how many rows a flow may come too late, in input that is taken as it is read


class OutOfOrderError(Exception):
    """The input is too far from the order of its flows' ends to be taken as it is read."""


def regroup(batches: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Yield the same rows in batches of one size, but for the last."""
    held: list[pl.DataFrame] = []
    count = 0
    for batch in batches:
        held.append(batch)
        count += len(batch)
        del batch  # here and below, a name would keep what has been handed on in memory
        while count >= rows:
            held, count = [pl.concat(held)], count - rows
            held = [held[0].head(rows), held[0].slice(rows)]
            yield held.pop(0)
    if count:
        yield pl.concat(held)


def steps(
    batches: Iterable[pl.DataFrame], local: Sequence[str] = (), *, as_read: bool = False
) -> Generator[pl.DataFrame, None, None]:
    """Yield prepared flows in order of their ends, `STEP` at a time. Untimed records come first.

    Sensors write their logs nearly in this order. `as_read` counts on that, so that it can start
    at once and needs no disk: it yields the same steps, or raises `OutOfOrderError`.
    """
    ordered = (_as_read if as_read else _through_disk)(
        chain.from_iterable(map(timed_apart, regroup(batches, _RUN)))
    )
    with closing(ordered):
        for untimed, frames in groupby(ordered, _untimed):
            if untimed:
                yield from (add_traits(it, local) for it in frames)
            else:
                yield from regroup(map(partial(prepare, local=local), frames), STEP)


def _untimed(records: pl.DataFrame) -> bool:
    return records["ts"].has_nulls()


def timed_apart(batch: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield a batch's untimed records, and then the others with their `end`. Neither is empty."""
    if _untimed(batch):
        yield batch.filter(pl.col("ts").is_null())
        batch = batch.drop_nulls("ts")
    if len(batch):
        yield batch.with_columns(AS_CODES, end=END)


def _as_read(batches: Iterable[pl.DataFrame]) -> Generator[pl.DataFrame, None, None]:
    """Yield slices of time, holding back the flows that end last in case earlier ones follow."""
    held: list[pl.DataFrame] = []
    reached = -np.inf
    for batch in batches:
        if (-np.inf if _untimed(batch) else batch["end"].to_numpy().min()) < reached:
            raise OutOfOrderError
        if _untimed(batch):
            yield batch
            continue
        held.append(batch)
        ends = np.concatenate([it["end"].to_numpy() for it in held])
        if len(ends) >= _SLACK + _RUN:
            reached = np.partition(ends, -_SLACK)[-_SLACK]
            if reached == ends.min():  # all end at once, so there is no telling how many to hold
                raise OutOfOrderError
            yield _take_before(reached, held)
    if held:
        yield pl.concat(held)


def _take_before(time: float, held: list[pl.DataFrame]) -> pl.DataFrame:
    """Take the flows that end before a time out of a list of frames."""
    before, after = [], []
    while held:
        frame = held.pop(0)
        early = frame["end"] < time
        if early.any():
            before.append(frame if early.all() else frame.filter(early))
        if not early.all():
            after.append(frame.filter(~early) if early.any() else frame)
    if len(after) > 8:  # long flows, left over from many batches
        after[:-3] = [detached(pl.concat(after[:-3], rechunk=True))]
    held += after
    return pl.concat(before, rechunk=True)


def _through_disk(batches: Iterable[pl.DataFrame]) -> Generator[pl.DataFrame, None, None]:
    """Yield slices of time. Sorted runs wait in a temporary folder that only its owner can read."""
    with ExitStack() as stack:
        folder = cache(lambda: stack.enter_context(temporary_folder()))
        runs: list[SortedRun] = []
        unwritten: list[pl.DataFrame] = []  # the last batch, so that a small input needs no disk

        def write() -> None:
            if unwritten:
                runs.append(SortedRun(unwritten.pop(), Path(folder(), str(len(runs)))))

        for batch in batches:
            if _untimed(batch):
                yield batch
            else:
                write()
                unwritten.append(batch)
        if runs:
            write()
            slices = (read_slice(runs, *bounds) for bounds in slice_bounds(runs, _RUN))
            yield from filter(len, slices)
        yield from unwritten


class SortedRun:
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


def slice_bounds(runs: list[SortedRun], rows: int) -> list[tuple[float, float]]:
    starts = np.sort(np.concatenate([[], *(run.block_starts for run in runs)]))
    cuts = [*np.unique(starts[:: max(rows // _BLOCK, 1)]).tolist(), np.inf]
    return list(pairwise(cuts))


def read_slice(runs: list[SortedRun], start: float, stop: float) -> pl.DataFrame:
    overlapping = [run for run in runs if run.block_starts[0] < stop and run.last >= start]
    return pl.concat(run.between(start, stop) for run in overlapping).collect()
