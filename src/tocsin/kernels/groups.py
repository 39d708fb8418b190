"""Putting events into groups by their keys, and picking among each group's events."""

import secrets
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tocsin.kernels.arrays import Keys, Labels, Numbers, Positions, read_only
from tocsin.kernels.compiling import kernel

# Senders choose their addresses and ports. A secret multiplier keeps them from choosing keys that
# pile up in one slot of a hash table; it has no bearing on any result.
_MULTIPLIER = np.uint64(secrets.randbits(64) | 1)


@dataclass
class Groups:
    """Groups are numbered from 0 in the order in which they first appear."""

    of: Labels  # each event's group
    first: Labels  # each group's first event

    @property
    def sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.of, minlength=len(self.first))

    def reduced(self, operation: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """For each group, its values put together by an operation such as `np.add`."""
        later, groups = self._later
        results = values.take(self.first)
        operation.at(results, groups, values.take(later))
        return results

    @cached_property
    def _later(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The events that are not the first of their group, and their groups."""
        is_later = np.ones(len(self.of), np.bool_)
        is_later[self.first] = False
        later = np.flatnonzero(is_later)
        return later, self.of.take(later).astype(np.intp)

    def lowest(self, *keys: Any, depth: int = 1) -> Positions:
        """Each group's `depth` events with the lowest keys, of which the first decides most."""
        chosen = np.full((len(self.first), depth), -1, np.int32)
        _lowest(self.of, np.array([np.asarray(it) for it in keys], np.float64), chosen)
        return chosen[chosen >= 0]


def mix(*keys: Any) -> Keys:
    """Hash columns of 64-bit keys into one. Sites store the results, which must never change."""
    return reduce(lambda first, second: _mix(read_only(first), read_only(second)), keys)


def hash_texts(texts: pl.Series) -> Keys:
    """A key for each text, or 0 for an empty or null one. Sites store these too."""
    texts = texts.fill_null("")
    joined = np.frombuffer(texts.str.join("").item().encode(), np.uint8)
    return _hash_texts(joined, read_only(texts.str.len_bytes()))


def group_by(*columns: Any) -> Groups:
    """Group by columns of 64-bit keys."""
    keys = read_only(mix(*columns))
    slots = np.zeros(1 << (3 * len(keys) // 2).bit_length(), np.uint32)
    of, first = np.empty((2, len(keys)), np.uint32)
    count = _number(keys, _MULTIPLIER, slots, of, first)
    return Groups(of, first[:count])


class Index:
    """Some keys, to look others up among."""

    def __init__(self, keys: Keys) -> None:
        self._keys = read_only(keys)
        self._slots = np.zeros(2 << len(keys).bit_length(), np.uint32)
        _look_up(self._keys, self._keys, _MULTIPLIER, self._slots, True)

    def find(self, keys: Keys) -> NDArray[np.intp]:
        """Where each key first stands, or -1."""
        return _look_up(read_only(keys), self._keys, _MULTIPLIER, self._slots, False)


def find(keys: Keys, among: Keys) -> NDArray[np.intp]:
    return Index(among).find(keys) if len(keys) and len(among) else np.full(len(keys), -1)


@kernel
def _look_up(
    keys: Keys, among: Keys, multiplier: np.uint64, slots: Labels, filling: bool
) -> NDArray[np.intp]:
    last_slot = np.uint32(len(slots) - 1)
    found = np.empty(0 if filling else len(keys), np.intp)
    for i in range(len(keys)):
        slot = np.uint32(((keys[i] * multiplier) >> np.uint64(33)) & last_slot)
        while slots[slot] and among[np.uint32(slots[slot] - 1)] != keys[i]:
            slot = np.uint32((slot + 1) & last_slot)
        if not filling:
            found[i] = np.intp(slots[slot]) - 1
        elif not slots[slot]:
            slots[slot] = i + 1
    return found


@kernel
def _mix(first: Keys, second: Keys) -> Keys:
    mixed = np.empty(len(first), np.uint64)
    for i in range(len(first)):
        key = (first[i] ^ (first[i] >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        key = (key ^ (key >> np.uint64(32)) ^ second[i]) * np.uint64(0xBF58476D1CE4E5B9)
        key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mixed[i] = key ^ (key >> np.uint64(31))
    return mixed


@kernel
def _hash_texts(joined: NDArray[np.uint8], lengths: Labels) -> Keys:
    keys, start = np.zeros(len(lengths), np.uint64), 0
    for i in range(len(lengths)):
        for byte in joined[start : start + lengths[i]]:
            keys[i] = (keys[i] ^ byte) * np.uint64(0x100000001B3)
        start += lengths[i]
    return keys


@kernel
def _number(keys: Keys, multiplier: np.uint64, slots: Labels, of: Labels, first: Labels) -> int:
    known = np.empty(len(keys), np.uint64)
    last_slot = np.uint32(len(slots) - 1)
    count = 0
    for i in range(len(keys)):
        slot = np.uint32(((keys[i] * multiplier) >> np.uint64(33)) & last_slot)
        while slots[slot] and known[np.uint32(slots[slot] - 1)] != keys[i]:
            slot = np.uint32((slot + 1) & last_slot)
        if not slots[slot]:
            known[count], first[count] = keys[i], i
            count += 1
            slots[slot] = count
        of[i] = slots[slot] - 1
    return count


@kernel
def _lowest(group: Labels, keys: Numbers, chosen: Positions) -> None:
    depth = chosen.shape[1]
    for i in range(len(group)):
        place = depth
        while place:
            rival = chosen[group[i], place - 1]
            if rival >= 0:
                key = 0
                while key < len(keys) - 1 and keys[key, i] == keys[key, rival]:
                    key += 1
                if not keys[key, i] < keys[key, rival]:
                    break
            if place < depth:
                chosen[group[i], place] = rival
            place -= 1
        if place < depth:
            chosen[group[i], place] = i
