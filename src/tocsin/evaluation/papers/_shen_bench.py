"""Runs the variants of PCA-LDA-BC and their baselines, once for each number of dimensions."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tocsin.evaluation.papers._lab import Lab
from tocsin.evaluation.papers._rows import Rows
from tocsin.evaluation.papers._trials import Trial, estimator, normal_as_positive, trial
from tocsin.evaluation.papers.findings import DEFAULT_DETECTOR
from tocsin.learn import PCALDABayes

N_COLUMNS, BEST_DIMENSIONS = 41, 8

GAUSSIAN, BERNOULLI, DEFAULTS = "PCA-LDA, Gaussian", "PCA-LDA, Bernoulli", "PCA-LDA, our defaults"
PLAIN_PCA, UNREDUCED = "Plain PCA, Gaussian", "No reduction, Gaussian"
# The paper may mean LDA's dimensions or PCA's, so both are swept.
PCA_GAUSSIAN, PCA_BERNOULLI = (f"{it}, dimensions of PCA" for it in (GAUSSIAN, BERNOULLI))
_PRINTED_STEPS = {"scaling": "bins", "missing": "mean"}
_UNIMPROVED = _PRINTED_STEPS | {"bayes": "gaussian", "lda": False, "weighted": False}
VARIANTS: dict[str, dict[str, Any]] = {
    GAUSSIAN: _PRINTED_STEPS | {"bayes": "gaussian"},
    BERNOULLI: _PRINTED_STEPS | {"bayes": "bernoulli"},
    DEFAULTS: {},
    PLAIN_PCA: _UNIMPROVED | {"leading_weight": 1.0},
    UNREDUCED: _UNIMPROVED | {"pca": False},
}
VARIANTS |= {PCA_GAUSSIAN: VARIANTS[GAUSSIAN], PCA_BERNOULLI: VARIANTS[BERNOULLI]}
BINNED = "Naive Bayes on bins"
OTHERS = {
    BINNED: "nb",
    "C4.5": "c45",
    "kNN": "knn",
    "SVM": "svm",
    DEFAULT_DETECTOR: "adaptive",
}

ACCURACY, TIME = "Accuracy, %", "CPU microseconds a row"
# In the order of `normal_as_positive`.
RATES = [ACCURACY, "Recall, %", "False detections, %", "Precision, %", "F, %"]
FIGURES = [*RATES, TIME]


class Split(NamedTuple):
    train: Rows
    test: Rows  # no copy of a training row is among them

    @classmethod
    def draw(cls, lab: Lab, rows: Rows, seed: int) -> "Split":
        train, test = rows.split(0.9, seed)
        test = test.sample(lab.size(50_000, 10_000), seed)
        columns = train.ranked_columns()[:N_COLUMNS]
        return cls(train.select(columns), test.select(columns))


@dataclass
class Bench:
    lab: Lab
    splits: list[Split]
    done: dict[tuple[str, int], list[Trial]] = field(default_factory=dict)

    def run(self, method: str, dimensions: int = BEST_DIMENSIONS) -> list[Trial]:
        """A trial for each seed."""
        if (method, dimensions) not in self.done:
            self.lab.tell(method)
            self.done[method, dimensions] = [
                trial(_model(method, dimensions, seed), *split)
                for seed, split in enumerate(self.splits)
            ]
        return self.done[method, dimensions]

    def figures(self, method: str, dimensions: int = BEST_DIMENSIONS) -> np.ndarray:
        """A row of FIGURES for each seed."""
        return np.array([_figures(it) for it in self.run(method, dimensions)])

    def accuracy(self, method: str, dimensions: int = BEST_DIMENSIONS) -> np.ndarray:
        return self.figures(method, dimensions)[:, 0]


def _figures(done: Trial) -> list[float]:
    microseconds = 1e6 * done.predict_seconds / done.confusion.counts.sum()
    return [*normal_as_positive(done.confusion).values(), microseconds]


def _model(method: str, dimensions: int, seed: int) -> Any:
    if method in OTHERS:
        return estimator(OTHERS[method], seed)
    if method in (PLAIN_PCA, PCA_GAUSSIAN, PCA_BERNOULLI):
        return PCALDABayes(n_components=dimensions, n_discriminants=None, **VARIANTS[method])
    return PCALDABayes(n_components=None, n_discriminants=dimensions, **VARIANTS[method])
