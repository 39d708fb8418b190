"""Counting each flow once, however many inputs and sensors report it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin.features.fields import name_keys
from tocsin.features.timeline import HOUR
from tocsin.kernels.arrays import Keys, Labels, Mask
from tocsin.kernels.groups import hash_texts, mix
from tocsin.storage.parts import Parts, joined
from tocsin.storage.tables import Table

# Two sensors' clocks, and their ideas of a connection's first packet, differ by less than this.
SENSOR_SKEW = 2.0
# A client that is refused tries again from the same port after half a second, and sensors log each.
REFUSAL_SKEW = 0.25
# More records of one connection, each within the skew of the next, are a flood from one port.
MOST_SENSORS = 8

# By the hour in which flows start. A `key` is 32 bits of the connection's hash, then the
# microsecond in the hour. A `tag` is 12 more bits of the hash, 16 of the sensor's id, one for a
# refusal and 3 for the size.
SEEN = Table("seen", part_rows=1 << 22)

_MICROSECONDS = 1_000_000
# Far enough to tell a flood from a few sensors.
_REACH = np.uint64(SENSOR_SKEW * (MOST_SENSORS + 1) * _MICROSECONDS)
_HALF, _OWN_BITS, _ID_BITS, _KIND_BITS = map(np.uint64, (32, 20, 16, 4))
_REFUSED, _SIZES = 8, 7
_HOUR = np.uint64(HOUR * _MICROSECONDS)
_MOST_CACHED = 1 << 22  # records, beyond which the hours that lie idle leave memory
_IDLE_BATCHES = 16
_MOST_COPIES_KEPT = 1 << 22

Weights = NDArray[np.uint32]


class _Run(NamedTuple):
    keys: Keys  # sorted
    tags: Labels

    def take(self, rows: NDArray[np.intp]) -> "_Run":
        return _Run(self.keys.take(rows), self.tags.take(rows))


def _joined(*runs: _Run) -> _Run:
    return _Run(np.concatenate([it.keys for it in runs]), np.concatenate([it.tags for it in runs]))


def _add_run(runs: list[_Run], run: _Run) -> None:
    """Merge runs of about the same length, so that there are few and merging stays cheap."""
    while runs and len(runs[-1].keys) <= 2 * len(run.keys):
        run = _sorted(_joined(runs.pop(), run))
    runs.append(run)


def _sorted(run: _Run) -> _Run:
    return run.take(np.argsort(run.keys, kind="stable"))  # which makes use of sorted stretches


class Copies:
    """Numbers the records that are equal within one input."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def number(self, identities: Keys, inputs: pl.Series) -> Keys:
        """For each record, how many equal ones its input has had before it."""
        keys = mix(identities, name_keys(inputs))
        order = np.argsort(keys, kind="stable")
        keys = keys.take(order)
        before = np.arange(len(keys)) - np.searchsorted(keys, keys)
        for run in self._runs:
            before += np.searchsorted(run.keys, keys, "right") - np.searchsorted(run.keys, keys)
        _add_run(self._runs, _Run(keys, np.zeros(len(keys), np.uint32)))
        if len(self._runs) > 1 and len(self._runs[0].keys) > _MOST_COPIES_KEPT:
            del self._runs[0]
        numbers = np.empty(len(keys), np.uint64)
        numbers[order] = before
        return numbers


class Seen:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.copies = Copies()
        self._hours: dict[int, list[_Run]] = {}
        self._last_used: dict[int, int] = {}
        self._batches = 0

    def weigh(self, flows: pl.DataFrame) -> tuple[Weights, Mask]:
        """Take note of timed flows. Say how many times each counts, and if it is an exact repeat.

        The weights add up to the same in any order. One is above 1 where earlier records, which
        passed for other sensors' views, turn out to be the start of a flood.
        """
        starts, ids = self._identities(flows)
        hours = starts // _HOUR
        offsets = starts - hours * _HOUR
        connection = flows["connection"].to_numpy()
        keys = connection >> _HALF << _HALF | offsets + _REACH
        tags = (connection << _OWN_BITS | ids << _KIND_BITS).astype(np.uint32) | _kinds(flows)
        weights, repeats = np.ones(len(flows), np.uint32), np.zeros(len(flows), np.bool_)
        for hour, rows in _by_hour(hours, keys):
            runs, new = self._runs(hour), _Run(keys, tags).take(rows)
            doubtful, known = _neighbours(new, runs)
            if len(doubtful):
                doubtful = doubtful[np.argsort(rows[doubtful])]  # as they came
                found = _weigh(new.take(doubtful), known)
                weights[rows[doubtful]], repeats[rows[doubtful]] = found
                new = new.take(np.flatnonzero(~repeats.take(rows)))
            if len(new.keys):
                _add_run(runs, new)
                self._parts.add(SEEN, hour, pl.DataFrame({"key": new.keys, "tag": new.tags}))
        self._let_go_of_idle_hours()
        return weights, repeats

    def _identities(self, flows: pl.DataFrame) -> tuple[Keys, Keys]:
        """What tells a flow from others between the same ports: its start, if that is exact.

        A flood can reuse its ports within a clock's tick. Its records are then spread over the
        tick by the sensor's id or, with none, by which copy they are in their input.
        """
        starts = flows["ts"].dt.epoch("us").to_numpy().astype(np.uint64)
        ids = np.zeros(len(flows), np.uint64)
        coarse = np.flatnonzero(starts // 1000 * 1000 == starts)
        if len(coarse):
            records = flows.select("uid", "connection", "input")[coarse]
            tick = np.where(starts[coarse] % np.uint64(_MICROSECONDS), 1000, _MICROSECONDS)
            hashes = hash_texts(records["uid"])
            copied, hashes = hashes == 0, mix(hashes, hashes)
            spread = (hashes >> _ID_BITS) % tick.astype(np.uint64)
            spread[copied] = self.copies.number(
                mix(records["connection"].to_numpy()[copied], starts[coarse[copied]]),
                records["input"].filter(copied),
            )
            starts[coarse] += spread
            ids[coarse] = hashes % (np.uint64(1) << _ID_BITS)
        return starts, ids

    def _runs(self, hour: int) -> list[_Run]:
        self._last_used[hour] = self._batches
        if hour not in self._hours:
            self._hours[hour] = []
            if stored := list(self._parts.frames(SEEN, hour)):
                self._hours[hour].append(_sorted(_Run(*(it.to_numpy() for it in joined(stored)))))
        return self._hours[hour]

    def let_go(self) -> None:
        """Free the memory that can be filled again from the parts."""
        self._hours, self._last_used = {}, {}

    def _let_go_of_idle_hours(self) -> None:
        self._batches += 1
        if sum(len(run.keys) for runs in self._hours.values() for run in runs) > _MOST_CACHED:
            for hour, used in list(self._last_used.items()):
                if self._batches - used > _IDLE_BATCHES:
                    del self._hours[hour], self._last_used[hour]


def _kinds(flows: pl.DataFrame) -> Labels:
    """Each size has four times the packets of the one before."""
    bits = 64 - pl.sum_horizontal("src_packets", "dst_packets").bitwise_leading_zeros()
    refused = pl.col("state").eq_missing("REJ").cast(pl.UInt32)
    return flows.select((bits // 2).clip(0, _SIZES) + _REFUSED * refused).to_series().to_numpy()


def _by_hour(hours: Keys, keys: Keys) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each hour's rows, in the order of their keys."""
    order = np.argsort(keys)
    earliest = hours.min()
    steps = (hours - earliest).take(order)
    by_hour = np.argsort(steps.astype(np.min_scalar_type(steps.max())), kind="stable")
    for rows in np.split(order.take(by_hour), np.flatnonzero(np.diff(steps.take(by_hour))) + 1):
        yield int(hours[rows[0]]), rows


def _neighbours(new: _Run, runs: list[_Run]) -> tuple[NDArray[np.intp], _Run]:
    """The new records that have another within reach, and the known ones within their reach."""
    close = np.diff(new.keys) <= _REACH
    doubtful = np.r_[close, False] | np.r_[False, close]
    known = [_Run(new.keys[:0], new.tags[:0])]
    for run in runs:
        first = np.searchsorted(run.keys, new.keys - _REACH)
        near = (first < len(run.keys)) & (run.keys.take(first, mode="clip") <= new.keys + _REACH)
        if near.any():
            doubtful |= near
            stop = np.searchsorted(run.keys, new.keys[near] + _REACH, "right")
            counts = stop - np.maximum(first[near], np.r_[0, stop[:-1]])
            rows = np.repeat(stop - counts.cumsum(), counts) + np.arange(counts.sum())
            known.append(run.take(rows))
    return np.flatnonzero(doubtful), _joined(*known)


def _weigh(new: _Run, known: _Run) -> tuple[Weights, Mask]:
    """A chain of records counts once if it is short, and else in full. New ones add the change."""
    keys, tags = _joined(known, new)
    connections = keys >> _HALF << _HALF | tags >> _OWN_BITS
    order = np.lexsort(
        (tags >> _KIND_BITS, keys, connections)
    )  # of equal records, a known one comes first
    repeated = np.r_[False, (np.diff(keys[order]) == 0) & (np.diff(tags[order] >> _KIND_BITS) == 0)]
    repeats = np.zeros(len(keys), np.bool_)
    repeats[order[repeated]] = True
    order = order[~repeated]

    def chains(rows: NDArray[np.intp]) -> tuple[Mask, NDArray[np.intp]]:
        """Where each chain begins, and what it counts."""
        begins = np.ones(len(rows), np.bool_)
        refused, size = tags[rows] & _REFUSED, (tags[rows] & _SIZES).astype(np.int8)
        skew = np.where(refused[1:] & refused[:-1], REFUSAL_SKEW, SENSOR_SKEW) * _MICROSECONDS
        begins[1:] = (np.diff(connections[rows]) != 0) | (np.diff(keys[rows]) > skew)
        begins[1:] |= np.abs(np.diff(size)) > 1  # a small flow must not stand for a large one
        lengths = np.diff(np.flatnonzero(begins), append=len(rows))
        return begins, np.where(lengths > MOST_SENSORS, lengths, 1)

    is_new = order >= len(known.keys)
    (begins, counts), (began, counted) = chains(order), chains(order[~is_new])
    chain = begins.cumsum() - 1
    due = counts - np.bincount(chain[~is_new][began], counted, len(counts)).astype(np.intp)
    chain, weights = chain[is_new], np.zeros(len(keys), np.intp)
    in_full = (counts[chain] > 1).astype(np.intp)
    due -= np.bincount(chain, in_full, len(counts)).astype(np.intp)
    earliest = np.full(len(counts), len(keys))
    np.minimum.at(earliest, chain, order[is_new])
    first_new = order[is_new] == earliest[chain]
    weights[order[is_new]] = in_full + first_new * due[chain].clip(0)
    return weights[len(known.keys) :].astype(np.uint32), repeats[len(known.keys) :]
