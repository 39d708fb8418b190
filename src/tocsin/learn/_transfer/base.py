"""What the transfer estimators have in common."""

from typing import Any

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.validation import validate_data

from tocsin.learn._base import Classifier
from tocsin.learn._dense import SCALINGS, DenseView
from tocsin.learn._input import check_input, check_table
from tocsin.learn._parameters import check_choice
from tocsin.learn._transfer.domains import Domains

_BLOCK_ROWS = 50_000  # made dense at a time


class ViewClassifier(Classifier):
    """A classifier that predicts from `view_`, a dense view of the columns in `encoding_`."""

    scaling: str
    view_: DenseView

    def _check_parameters(self) -> None:
        check_choice("scaling", self.scaling, SCALINGS)

    def _proba(self, X: np.ndarray) -> np.ndarray:
        blocks = (X[rows] for rows in gen_batches(len(X), _BLOCK_ROWS))
        return np.vstack(
            [self._probabilities(self.view_.transform(it, np.float64)) for it in blocks]
        )

    def _probabilities(self, dense: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _dense(self, X: Any) -> np.ndarray:
        matrix = check_input(self, X)
        return self.view_.transform(matrix, np.float64)

    def _meet_target(self, X: Any, X_target: Any, *, share_columns: bool = True) -> Domains:
        """Encode both sides, and take the target's columns as the ones to predict on."""
        domains = Domains.of(X, X_target, share_columns=share_columns)
        validate_data(self, check_table(X_target), skip_check_array=True)
        self.encoding_ = domains.target.encoding
        return domains
