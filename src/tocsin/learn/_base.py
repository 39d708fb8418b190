"""What the papers' classifiers have in common."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from tocsin.errors import InputError
from tocsin.learn._bayes import BayesLearner
from tocsin.learn._discretiser import CUT_RULES, Discretiser
from tocsin.learn._input import (
    TableInputMixin,
    Training,
    check_input,
    check_table,
    check_training,
    check_weights,
    encode_labels,
)
from tocsin.learn._parameters import check_choice, check_range
from tocsin.learn._rows import merge_rows


class Classifier(TableInputMixin, ClassifierMixin, BaseEstimator):
    """A classifier of tables. A subclass works on encoded rows, in `_fit` and `_proba`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Learn from labelled rows. A weight counts as that many copies of its row."""
        self._check_parameters()
        self._fit(merge_rows(check_training(self, X, y, sample_weight)))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability for each of `classes_`."""
        return self._proba(check_input(self, X))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _check_parameters(self) -> None:
        pass

    def _fit(self, data: Training) -> None:
        raise NotImplementedError

    def _proba(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _next_batch(
        self, X: Any, y: Any, classes: Any, sample_weight: Any
    ) -> tuple[Training, np.ndarray]:
        """Check the arguments of `partial_fit`, and take in any new categories and classes.

        Also gives the place of each former class in the new `classes_`.
        """
        self._check_parameters()
        table = check_table(X)
        if hasattr(self, "classes_"):
            n_rows, former = len(check_input(self, table)), self.classes_
            met, codes = encode_labels(y, n_rows)
            weight = check_weights(sample_weight, n_rows)
            if (met.dtype.kind in "OU") != (former.dtype.kind in "OU"):
                raise InputError("y: mixes text with numbers among the labels learnt so far")
            self.encoding_ = self.encoding_.extended(table)
            data = Training(self.encoding_.transform(table), codes, weight)
        else:
            data = check_training(self, table, y, sample_weight)
            met = former = self.classes_
        announced = former if classes is None else np.asarray(classes)
        self.classes_ = np.unique(np.concatenate([former, met, announced]))
        data = data._replace(y=np.searchsorted(self.classes_, met)[data.y])
        return merge_rows(data), np.searchsorted(self.classes_, former)


class DiscreteBayes(Classifier):
    """A classifier that discretises its rows and fits naive Bayes to them."""

    alpha: float
    cuts: str

    def _check_parameters(self) -> None:
        check_range("alpha", self.alpha, 0, np.inf, above=True)
        check_choice("cuts", self.cuts, CUT_RULES)

    def _discretise(self, data: Training) -> tuple[Training, BayesLearner]:
        """Fit `discretiser_`. Give the rows as its slots, and a learner for such rows."""
        self.discretiser_ = Discretiser.fit(data, self.encoding_.is_text, self.cuts)
        binned = data._replace(X=self.discretiser_.transform(data.X))
        return binned, BayesLearner(self.discretiser_, len(self.classes_), self.alpha)
