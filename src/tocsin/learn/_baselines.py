"""scikit-learn's classifiers on tables with text and gaps."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.utils import check_random_state, gen_batches

from tocsin.learn._base import Classifier
from tocsin.learn._dense import DenseView
from tocsin.learn._input import check_training
from tocsin.learn._learners import class_shares, seeded_clone
from tocsin.learn._parameters import check_choice, check_count
from tocsin.learn._plain import to_plain
from tocsin.learn._rows import distinct, merge_rows, sample_sparing_rare, take

# Each named learner, and the most rows that it is given, since its cost grows faster than they do.
_NAMED: dict[str, tuple[Any, int]] = {
    "forest": (RandomForestClassifier(), 200_000),
    "knn": (KNeighborsClassifier(), 30_000),
    "mlp": (MLPClassifier(learning_rate_init=0.003, tol=1e-3, n_iter_no_change=5), 100_000),
    "svm": (SVC(C=10), 30_000),
}
_FASTER_PLAIN = ("forest", "svm")  # as plain arrays they give the same scores several times sooner
_BLOCK_ROWS = 32_768  # made dense at a time


class TableClassifier(Classifier):
    """Any scikit-learn classifier, made to take text columns and missing values.

    Numbers are log-scaled and standardised, with the mean for a gap; text becomes indicators.

    Parameters
    ----------
    estimator : {"forest", "knn", "mlp", "svm"} or classifier
        One without `predict_proba` gives the softmax of its decision values, a ranking only.
    max_rows : int, "auto" or None
        With more rows than this, copies are dropped and then the largest classes are thinned.
        "auto" is 200,000 for "forest", 100,000 for "mlp", 30,000 for "knn" and "svm", and no
        limit for a classifier of your own.
    log : bool
        If False, numbers are only standardised.
    random_state : int, RandomState or None
        For the thinning, and for the classifier unless that has a seed of its own.

    Attributes
    ----------
    estimator_ : classifier
        Fitted to positions in `classes_`. None if there was one class, or no value at all.
        "forest" and "svm" are kept as plain arrays; pass a classifier to keep it as it is.
    view_ : DenseView
    n_rows_used_ : int

    Examples
    --------
    >>> from tocsin.learn import TableClassifier
    >>> X, y = [["tcp", 500], ["icmp", None]] * 5, [0, 1] * 5
    >>> TableClassifier("svm").fit(X, y).predict([["icmp", None]])
    array([1])
    """

    def __init__(
        self,
        estimator: Any = "forest",
        *,
        max_rows: int | str | None = "auto",
        log: bool = True,
        random_state: Any = None,
    ):
        self.estimator = estimator
        self.max_rows = max_rows
        self.log = log
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> "TableClassifier":  # type: ignore[override]
        """Learn from labelled rows."""
        learner, max_rows = self.estimator, None
        if isinstance(learner, str):
            check_choice("estimator", learner, tuple(_NAMED))
            learner, max_rows = _NAMED[learner]
        limit: Any = max_rows if self.max_rows == "auto" else self.max_rows
        check_count("max_rows", limit, optional=True)
        random = check_random_state(self.random_state)

        data = check_training(self, X, y)
        if limit is not None and len(data.y) > limit:
            data = merge_rows(data)
            data = take(data, sample_sparing_rare(data.y, limit, random))
        self.n_rows_used_ = len(data.y)
        self.view_ = DenseView.fit(data.X, self.encoding_, log=self.log)

        learner = seeded_clone(learner, random)
        if self.estimator == "knn":
            learner.set_params(n_neighbors=min(learner.n_neighbors, len(data.y)))
        self.estimator_ = None
        self.priors_ = np.bincount(data.y) / len(data.y)
        if len(self.classes_) > 1 and len(self.view_.source):
            learner.fit(self.view_.transform(data.X), data.y)
            self.estimator_ = to_plain(learner) if self.estimator in _FASTER_PLAIN else learner
        return self

    def _proba(self, X: np.ndarray) -> np.ndarray:
        if self.estimator_ is None:
            return np.tile(self.priors_, (len(X), 1))
        first, place = distinct(X)
        proba = np.empty((len(first), len(self.classes_)))
        for rows in gen_batches(len(first), _BLOCK_ROWS):
            proba[rows] = class_shares(self.estimator_, self.view_.transform(X[first[rows]]))
        return proba[place]
