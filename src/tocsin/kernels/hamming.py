"""Bit strings packed into 64-bit words, and the search for the nearest of them."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic


def pack(bits: np.ndarray) -> np.ndarray:
    """Rows of booleans as rows of words, padded with zeros."""
    padded = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view(np.uint64)


def unpack(words: np.ndarray, n_bits: int) -> np.ndarray:
    """The inverse of `pack`."""
    as_bytes = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(as_bytes, axis=1, count=n_bits, bitorder="little").view(bool)


def nearest(strings: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each string, the first of those `among` that differs in fewest bits, and in how many."""
    if among.ndim != 2 or strings.shape[1:] != among.shape[1:] or not len(among):
        raise ValueError("there are no bit strings of this length to compare with")
    best = np.empty(len(strings), np.int64)
    by_word = np.array(among.T, np.uint64, order="C")
    _search(np.require(strings, np.uint64, ["C", "W"]), by_word, best)
    return best & 0xFFFFFFFF, best >> 32


@intrinsic
def _popcount(_context: Any, _word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _, builder, __, words: builder.ctpop(words[0])


@numba.njit(cache=True, nogil=True)
def _search(strings: np.ndarray, by_word: np.ndarray, best: np.ndarray) -> None:
    distance = np.empty(by_word.shape[1], np.int64)
    for row in range(len(strings)):
        distance[:] = 0
        for at in range(strings.shape[1]):
            word, others = strings[row, at], by_word[at]
            for other in range(len(others)):
                distance[other] += _popcount(word ^ others[other])  # type: ignore[call-arg]
        # With the position below the distance, one minimum finds both, without a branch.
        least = 1 << 62
        for other in range(len(distance)):
            least = min(least, distance[other] << 32 | other)
        best[row] = least
