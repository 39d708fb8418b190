"""What benign rows look like, and how far from that a row is."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tocsin.kernels.compiling import kernel

BINS = 128
MISSING = BINS - 1  # the bin of a value that was not measured, which is never a surprise
_MARGIN = 4  # bins on each side of the training range
_STRETCH = 12  # how much wider they are, so that the outermost holds only values far beyond it


@dataclass(frozen=True, eq=False)
class Profile:
    """Benign rows as groups, each with a histogram of every column.

    A row's novelty is its total surprise under the group that it fits best. Unlike a distance to
    a centre, this knows which columns a group holds fixed and which it lets vary.
    """

    columns: np.ndarray  # the positions of the columns that it covers
    surprise: np.ndarray  # uint8, shape (columns, BINS, groups), in eighths of a nat
    typical: np.ndarray  # each group's typical encoded row

    def __post_init__(self) -> None:
        if not (
            self.surprise.dtype == np.uint8
            and self.typical.ndim == 2
            and len(self.typical) > 0
            and self.columns.dtype == np.uint32
            and self.surprise.shape == (*self.columns.shape, BINS, len(self.typical))
            and np.all(self.columns < self.typical.shape[1])
        ):
            raise ValueError("the benign profile has the wrong shape")

    @cached_property
    def _padded(self) -> np.ndarray:
        # Whole vectors of groups leave the kernel no slow remainder; a repeated group is harmless.
        return np.pad(self.surprise, [(0, 0), (0, 0), (0, -len(self.typical) % 64)], mode="edge")

    def novelty(self, bins: np.ndarray) -> np.ndarray:
        if bins.shape[1] != self.typical.shape[1]:
            raise ValueError("the rows and the benign profile have different columns")
        novelty = np.empty(len(bins), np.int32)
        narrow = 255 * len(self.columns) < 2**16
        totals = np.empty(self._padded.shape[2], np.uint16 if narrow else np.uint32)
        _least_surprise(bins, self.columns, self._padded, totals, novelty)
        return novelty

    def departures(self, bins: np.ndarray) -> tuple[int, np.ndarray]:
        """For one row, the group that it fits best and the surprise there of each of `columns`."""
        surprise = self.surprise[np.arange(len(self.columns)), bins[self.columns]]
        group = int(surprise.sum(axis=0).argmin())
        return group, surprise[:, group]


def to_bins(matrix: np.ndarray, positions: np.ndarray, is_text: np.ndarray) -> np.ndarray:
    """Each value's bin. Common categories have one each; the rarest share that of the unseen."""
    bins = np.empty(positions.shape, np.uint8)
    _bin(np.ascontiguousarray(matrix), positions, is_text, bins)
    return bins


@kernel
def _bin(matrix: np.ndarray, positions: np.ndarray, is_text: np.ndarray, bins: np.ndarray) -> None:
    last = np.float32(MISSING - 1)
    for row in range(bins.shape[0]):
        for column in range(bins.shape[1]):
            value = matrix[row, column]
            position = positions[row, column]
            inside = min(max(position, np.float32(0)), np.float32(1))
            number = inside + (position - inside) * np.float32(1 / _STRETCH)
            number = number * np.float32(MISSING - 1 - 2 * _MARGIN) + np.float32(_MARGIN + 0.5)
            place = (last if value < 0 else value) if is_text[column] else number
            place = place if place > 0 else np.float32(0)
            place = place if place < last else last
            bins[row, column] = np.int32(place if value == value else np.float32(MISSING))


@kernel
def _least_surprise(
    bins: np.ndarray,
    columns: np.ndarray,
    surprise: np.ndarray,
    totals: np.ndarray,
    novelty: np.ndarray,
) -> None:
    size, _, groups = surprise.shape
    for row in range(len(bins)):
        for group in range(groups):
            totals[group] = 0
        # Four columns a pass, because storing the totals costs more than adding to them.
        for at in range(0, size - 3, 4):
            a, b = bins[row, columns[at]], bins[row, columns[at + 1]]
            c, d = bins[row, columns[at + 2]], bins[row, columns[at + 3]]
            for group in range(groups):
                totals[group] += np.uint16(
                    surprise[at, a, group]
                    + surprise[at + 1, b, group]
                    + surprise[at + 2, c, group]
                    + surprise[at + 3, d, group]
                )
        for at in range(size - size % 4, size):
            a = bins[row, columns[at]]
            for group in range(groups):
                totals[group] += surprise[at, a, group]
        least = totals[0]
        for group in range(groups):
            least = min(least, totals[group])
        novelty[row] = least
