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
class Booster:
    """Shallow trees whose leaves add up to the log-odds of an attack.

    A forest looks for whole attacks. This adds up their single traits, which new attacks share.
    """

    trees: Trees
    steps: np.ndarray  # float32, shape (leaves, 1)

    def __post_init__(self) -> None:
        steps = self.steps
        if not (
            steps.shape == (self.trees.n_leaves, 1)
            and steps.dtype == np.float32
            and np.all(np.abs(steps) < 1e6)
        ):
            raise ValueError("the boosted trees' leaves are not usable")

    def log_odds(self, rows: np.ndarray) -> np.ndarray:
        return self.trees.total(rows, self.steps)[:, 0]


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
    booster: Booster
    profile: Profile
    forest_tail: Tail
    booster_tail: Tail
    profile_tail: Tail
    threshold: float  # on the sum of the two kinds of evidence
    handicap: np.ndarray  # taken from each attack class's vote before a family is named
    prototypes: np.ndarray  # averages of training rows, which stand in for them under verdicts
    prototype_classes: np.ndarray

    def __post_init__(self) -> None:
        classes, width = self.prototype_classes, len(self.space.low)
        if not (
            np.isfinite(self.threshold)
            and self.handicap.shape == (self.forest.shares.shape[1] - 1,)
            and np.isfinite(self.handicap).all()
            and self.prototypes.shape == (classes.size, width)
            and self.prototypes.dtype == np.float32
            and self.profile.typical.shape[1] == width
            and all(np.all(part.trees.column < width) for part in (self.forest, self.booster))
            and classes.shape == (classes.size,)
            and classes.dtype == np.int32
            and np.all((classes >= 0) & (classes < self.forest.shares.shape[1]))
        ):
            raise ValueError("the base model's parts do not fit together")

    def signals(self, matrix: np.ndarray, positions: np.ndarray) -> Signals:
        bins = to_bins(matrix, positions, self.space.is_text)
        novel = self.profile_tail(self.profile.novelty(bins))
        votes = self.forest.vote(positions, is_split)
        known = self.forest_tail(votes[1:].sum(axis=0))
        # The booster is a second opinion, which plainly benign rows and plain attacks do not need.
        rows = np.flatnonzero((known + novel > 3) & (votes[0] > 0.25))
        known[rows] = (known[rows] + self.booster_tail(self.booster.log_odds(positions[rows]))) / 2
        return Signals(votes, known, novel)


def family_shares(votes: np.ndarray, handicap: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """Each attack class's claim on each row, supposing that it is an attack.

    False alarms lie just past the threshold, so the handicap fades with the `margin` beyond it.
    """
    fading = np.exp(np.maximum(margin, 0) / -4)
    claims = np.maximum(votes[1:] - handicap[:, None] * fading, np.float32(1e-12))
    return claims / claims.sum(axis=0)


def is_split(votes: np.ndarray) -> np.ndarray:
    """Whether the trees disagree on each row. A little doubt matters only against benign."""
    return (votes[0] < 0.98) & (votes[1:].max(axis=0) < 0.85)
