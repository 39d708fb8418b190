"""Naive Bayes over discretised rows: one model, or one for each leaf or cluster."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from tocsin.kernels.counts import sum_all_evidence, sum_evidence
from tocsin.learn._discretiser import Discretiser
from tocsin.learn._input import Training


@dataclass(frozen=True, eq=False)
class BayesModels:
    """Any number of models. Each has an *entry* for every class that its rows held."""

    first_entry: np.ndarray
    """For each model, and then the number of entries."""
    label: np.ndarray
    log_prior: np.ndarray
    log_likelihood: np.ndarray
    """Shape (entries, slots). It is 0 for a missing value, which so drops out of the product."""
    n_classes: int

    def __post_init__(self) -> None:
        if not (
            self.first_entry.dtype == self.label.dtype == np.int64
            and self.log_prior.dtype == np.float64
            and self.log_likelihood.dtype == np.float32
            and self.first_entry.ndim == 1
            and self.log_likelihood.ndim == 2
            and self.label.shape == self.log_prior.shape == self.log_likelihood.shape[:1]
            and np.all((self.first_entry >= 0) & (self.first_entry <= len(self.label)))
            and np.all((self.label >= 0) & (self.label < self.n_classes))
        ):
            raise ValueError("the naive Bayes tables do not fit together")

    @classmethod
    def joined(cls, models: list["BayesModels"]) -> "BayesModels":
        """Number single models in the order given."""
        return cls(
            np.cumsum([0, *(len(model.label) for model in models)]),
            np.concatenate([model.label for model in models]),
            np.concatenate([model.log_prior for model in models]),
            np.concatenate([model.log_likelihood for model in models]),
            models[0].n_classes,
        )

    def log_joint(self, slots: np.ndarray, model: np.ndarray | None = None) -> np.ndarray:
        """Each row's log P(class) P(row | class) under its model, the first by default."""
        self._check_slots(slots)
        model = np.zeros(len(slots), np.intp) if model is None else model
        scores = np.full((len(slots), self.n_classes), -np.inf)
        entries = self.first_entry[:-1][model], self.first_entry[1:][model]
        sum_evidence(slots, *entries, self.label, self.log_prior, self.log_likelihood, scores)
        return scores

    def posterior(self, slots: np.ndarray, model: np.ndarray | None = None) -> np.ndarray:
        """Each row's P(class | row)."""
        return softmax(self.log_joint(slots, model), axis=1)

    def predict(self, slots: np.ndarray, model: np.ndarray | None = None) -> np.ndarray:
        """Each row's likeliest class."""
        return self.log_joint(slots, model).argmax(axis=1)

    def predict_each(self, slots: np.ndarray) -> np.ndarray:
        """The likeliest class of each row under every model, shape (models, rows)."""
        self._check_slots(slots)
        totals = np.tile(self.log_prior, (len(slots), 1))
        sum_all_evidence(slots, self._by_slot, totals)
        spans = pairwise(self.first_entry)
        return self.label[[start + totals[:, start:stop].argmax(axis=1) for start, stop in spans]]

    @cached_property
    def _by_slot(self) -> np.ndarray:
        return np.ascontiguousarray(self.log_likelihood.T)

    def _check_slots(self, slots: np.ndarray) -> None:
        if slots.max(initial=0) >= self.log_likelihood.shape[1]:
            raise ValueError("the rows have values that the naive Bayes tables lack")


class _Counts(NamedTuple):
    """What the rows of each entry, a class within a model, add up to."""

    entry_of_row: np.ndarray
    model: np.ndarray
    label: np.ndarray
    sizes: np.ndarray
    table: np.ndarray
    """Shape (entries, slots)."""


@dataclass(frozen=True)
class BayesLearner:
    """Fits `BayesModels` to rows whose X holds a discretiser's slots."""

    discretiser: Discretiser
    n_classes: int
    alpha: float
    """Added to the count of every bin."""
    exponents: np.ndarray | None = None
    """Each column's weight in eq. (14)."""

    def fit(self, data: Training, model: np.ndarray | None = None) -> BayesModels:
        """Fit one model, or one for each number in `model` from that number's rows."""
        return self._estimate(self._count(data, model))

    def accuracy_left_out(self, data: Training, model: np.ndarray | None = None) -> float:
        """The share of rows that their model gets right when fitted without them.

        Taking a row out of the counts is a subtraction, so this costs no more than one fit.
        """
        counts = self._count(data, model)
        scores = self._estimate(counts).log_joint(data.X, model)
        # Only the score of a row's own class changes when it is left out.
        own, entry = self._estimate(counts, removed=1.0), counts.entry_of_row
        sum_evidence(data.X, entry, entry + 1, own.label, own.log_prior, own.log_likelihood, scores)
        # A row that was alone in its model leaves nothing to judge it by.
        right = (scores.argmax(axis=1) == data.y) & np.isfinite(own.log_prior[entry])
        return float(data.weight[right].sum() / data.weight.sum())

    def _count(self, data: Training, model: np.ndarray | None) -> _Counts:
        cell = data.y if model is None else model * self.n_classes + data.y
        sizes = np.bincount(cell, data.weight)
        cells = np.flatnonzero(sizes)
        # A row of no weight adds nothing, so any entry will do for it.
        entry = np.maximum(np.cumsum(sizes > 0) - 1, 0)[cell]
        table = self.discretiser.count(data.X, entry, data.weight, len(cells))
        model, label = np.divmod(cells, self.n_classes)
        return _Counts(entry, model, label, sizes[cells], self.discretiser.without_missing(table))

    def _estimate(self, counts: _Counts, removed: float = 0.0) -> BayesModels:
        """Smoothed logarithms of the counts, each less `removed`."""
        bins, (_, model, label, sizes, table) = self.discretiser, counts
        known = np.maximum(bins.sum_by_column(table) - removed, 0)
        totals = np.log(known + self.alpha * np.maximum(bins.n_bins, 1), dtype=np.float32)
        evidence = np.log(np.maximum(table - removed, 0) + self.alpha, dtype=np.float32)
        evidence -= totals[:, bins.column]
        if self.exponents is not None:
            evidence *= self.exponents[bins.column]
        with np.errstate(divide="ignore"):
            log_prior = np.log(np.maximum(sizes - removed, 0))
        first_entry = np.searchsorted(model, np.arange(model.max(initial=-1) + 2))
        return BayesModels(
            first_entry, label, log_prior, bins.without_missing(evidence), self.n_classes
        )
