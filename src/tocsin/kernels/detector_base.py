"""The default detector's base: all that it learns from training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tocsin.kernels.detector_profile import Profile, to_bins
from tocsin.kernels.detector_space import Space
from tocsin.kernels.trees import Trees

FIRST_TREES = 8  # most rows are settled by these, and meet no others


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaves hold shares that sum to one."""

    trees: Trees
    shares: np.ndarray  # float16, shape (leaves, outputs)

    def __post_init__(self) -> None:
        if not (
            self.shares.ndim == 2
            and len(self.shares) == self.trees.n_leaves > 0
            and len(self.trees.roots) > 0
            and np.all((self.shares >= 0) & (self.shares <= 1))
        ):
            raise ValueError("a forest's leaves are not usable")

    @cached_property
    def _wide_shares(self) -> np.ndarray:
        return self.shares.astype(np.float32)

    def vote(self, rows: np.ndarray, in_doubt: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The mean shares, shape (outputs, rows).

        `in_doubt` is shown the vote of the first trees, and says which rows need the rest.
        """
        size = len(self.trees.roots)
        first = self.trees.total(rows, self._wide_shares, slice(FIRST_TREES))
        votes = np.ascontiguousarray(first.T) / np.float32(min(FIRST_TREES, size))
        again = np.flatnonzero(in_doubt(votes))
        rest = self.trees.total(rows[again], self._wide_shares, slice(FIRST_TREES, None))
        votes[:, again] = (first[again] + rest).T / np.float32(size)
        return votes


@dataclass(frozen=True, eq=False)
class Tail:
    """Turns a signal into evidence: minus the log of the share of benign rows that reach it."""

    signal: np.ndarray
    evidence: np.ndarray

    def __post_init__(self) -> None:
        if not (
            self.signal.shape == self.evidence.shape == (max(self.signal.size, 1),)
            and np.isfinite([self.signal, self.evidence]).all()
        ):
            raise ValueError("a signal's calibration is not usable")

    def __call__(self, signal: np.ndarray) -> np.ndarray:
        return np.interp(signal, self.signal, self.evidence).astype(np.float32)


class Signals(NamedTuple):
    """What the base makes of some rows."""

    votes: np.ndarray  # the forest's, shape (classes, rows), benign first
    known: np.ndarray  # evidence of a known attack
    novel: np.ndarray  # evidence of being unlike benign rows


@dataclass(frozen=True, eq=False)
class Base:
    """All that is learnt from the training rows. Class 0 is benign."""

    space: Space
    forest: Forest
    profile: Profile
    known: Tail
    novel: Tail
    threshold: float  # on the sum of the two kinds of evidence
    prototypes: np.ndarray  # averages of training rows, which stand in for them under verdicts
    prototype_classes: np.ndarray

    def __post_init__(self) -> None:
        classes, width = self.prototype_classes, len(self.space.low)
        if not (
            np.isfinite(self.threshold)
            and self.prototypes.shape == (classes.size, width)
            and self.prototypes.dtype == np.float32
            and self.profile.typical.shape[1] == width > self.forest.trees.column.max()
            and classes.shape == (classes.size,)
            and classes.dtype == np.int32
            and np.all((classes >= 0) & (classes < self.forest.shares.shape[1]))
        ):
            raise ValueError("the base model's parts do not fit together")

    def signals(self, matrix: np.ndarray, positions: np.ndarray) -> Signals:
        novel = self.novel(self.profile.novelty(to_bins(matrix, positions, self.space.is_text)))
        votes = self.forest.vote(positions, is_split)
        return Signals(votes, self.known(votes[1:].sum(axis=0)), novel)


def is_split(votes: np.ndarray) -> np.ndarray:
    """Whether the trees disagree on each row."""
    return votes.max(axis=0) < 0.98
