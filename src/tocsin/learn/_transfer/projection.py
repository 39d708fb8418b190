"""The frame of the methods that map both sides into one space and classify there."""

from typing import Any, Self

import numpy as np
from sklearn.svm import LinearSVC
from sklearn.utils import check_random_state

from tocsin.errors import InputError
from tocsin.learn._dense import fit_view
from tocsin.learn._input import check_training, encode_labels
from tocsin.learn._learners import Learner
from tocsin.learn._transfer.base import ViewClassifier
from tocsin.learn._transfer.domains import Domains


class ProjectingClassifier(ViewClassifier):
    """Subclasses learn the common space in `_align`, from no target labels."""

    estimator: Any
    random_state: Any
    shuffle = True
    share_columns = True

    def fit(self, X: Any, y: Any, X_target: Any = None, y_target: Any = None) -> Self:
        """Learn from a labelled source, to predict rows like the unlabelled `X_target`.

        With no target this fits the base learner on the source. `y_target` is never read; it is
        accepted so that all transfer estimators can be called alike.
        """
        self._check_parameters()
        random = check_random_state(self.random_state)
        self._reset()
        if X_target is None:
            matrix, codes, _ = check_training(self, X, y)
            self.view_ = fit_view(matrix, self.encoding_, self.scaling)
            rows = self.view_.transform(matrix, np.float64)
        else:
            if y is None:
                raise InputError(f"{type(self).__name__}: needs the source's labels")
            domains = self._meet_target(X, X_target, share_columns=self.share_columns)
            self.classes_, codes = encode_labels(y, len(domains.source.matrix))
            if len(self.classes_) < 2:
                raise InputError(f"{type(self).__name__}: the source's labels hold only one class")
            if self.shuffle:
                domains.shuffle_target(random)
            rows, codes = self._align(domains, codes, random)
        base = LinearSVC() if self.estimator is None else self.estimator
        self.learner_ = Learner.fit(base, rows, codes, self.classes_, random)
        return self

    def project(self, X: Any) -> np.ndarray:
        """Target rows in the space where the base learner sees them."""
        return self._project(self._dense(X))

    def _align(
        self, domains: Domains, codes: np.ndarray, random: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        """Set `view_` and `projection_`. Give source rows in the common space, and their codes."""
        raise NotImplementedError

    def _reset(self) -> None:
        """Set what a fit with no target leaves behind."""
        self.projection_: Any = None

    def _project(self, dense: np.ndarray) -> np.ndarray:
        return dense if self.projection_ is None else self.projection_.transform(dense)

    def _probabilities(self, dense: np.ndarray) -> np.ndarray:
        return self.learner_.probabilities(self._project(dense))
