"""The default detector as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from tocsin.errors import InputError
from tocsin.kernels.detector import Departure, Detector
from tocsin.kernels.detector_layer import ANY_ATTACK
from tocsin.kernels.detector_questions import Questions
from tocsin.kernels.encoding import Encoding
from tocsin.learn._adaptive_base import fit_base
from tocsin.learn._adaptive_layer import fit_layer
from tocsin.learn._adaptive_verdicts import ATTACK, read_verdicts
from tocsin.learn._benign import find_benign
from tocsin.learn._input import TableInputMixin, check_training, check_width
from tocsin.learn._parameters import draw_seed


class AdaptiveDetector(TableInputMixin, ClassifierMixin, BaseEstimator):
    """Finds known and unknown attacks, and learns a new network from a few verdicts.

    A class-balanced forest recognises known attacks, and a profile of benign rows notices unknown
    ones. Their evidence is added, and the threshold is set on held-out benign rows. `query` picks
    the rows most worth a verdict, and `teach` learns from the answers without the training data.

    Parameters
    ----------
    benign_label : default=None
        The label of benign rows. By default it is `normal` or `benign` in any case, or 0. Failing
        those, the commonest label is taken, with a warning. So is 0 among three or more numbers.
    false_alarm_rate : float, default=0.0125
        The share of benign rows like the training rows that may be flagged.
    context_columns : sequence of str, default=()
        Columns that only verdicts and questions use. An array's columns are x0, x1, ...
    random_state : int, RandomState or None, default=0
        Seeds fitting, and through it teaching and questions.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted. Fitting on benign rows alone adds `attack` (1, if labels are numbers),
        and verdicts may add more.
    benign_label_ : the one of `classes_` that is benign.
    detector_ : tocsin.kernels.detector.Detector
        The model as plain data. It keeps the rows of verdicts, but no training row.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(10, 1, (300, 3)), rng.normal(50, 1, (30, 3))])
    >>> model = AdaptiveDetector().fit(X, ["normal"] * 300 + ["flood"] * 30)
    >>> backups = rng.normal(900, 1, (50, 3))
    >>> model.assess(backups)["attack"].all()
    True
    >>> ask = model.query(backups, n=2)
    >>> model.teach(backups[ask], ["benign", "benign"]).assess(backups)["attack"].any()
    False
    """

    def __init__(
        self,
        benign_label: Any = None,
        *,
        false_alarm_rate: float = 0.0125,
        context_columns: Sequence[str] = (),
        random_state: Any = 0,
    ) -> None:
        self.benign_label = benign_label
        self.false_alarm_rate = false_alarm_rate
        self.context_columns = context_columns
        self.random_state = random_state

    @classmethod
    def from_detector(cls, detector: Detector) -> Self:
        """A fitted estimator around a saved detector, which teaching leaves unchanged."""
        columns, used = detector.encoding.columns, detector.base.profile.columns
        context = tuple(name for at, name in enumerate(columns) if at not in used)
        model = cls(detector.benign_label, context_columns=context)
        model.n_features_in_ = len(columns)
        if detector.encoding.named:
            model.feature_names_in_ = np.array(columns, dtype=object)
        return model._adopt(detector)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from labelled rows, forgetting any verdicts."""
        if not (isinstance(self.false_alarm_rate, Real) and 0 < self.false_alarm_rate < 1):
            raise InputError("false_alarm_rate: must lie between 0 and 1")
        matrix, codes, weight = check_training(self, X, y, sample_weight)
        labels = self.classes_.tolist()
        benign = find_benign(labels, np.bincount(codes, weight), self.benign_label)
        # The detector numbers its classes with the benign one first.
        labels.insert(0, labels.pop(benign))
        codes = np.where(codes == benign, 0, codes + (codes < benign))
        if len(labels) == 1:
            labels.append(_other_label(labels[0]))

        encoding = _by_frequency(self.encoding_, matrix, weight)
        seed = draw_seed(self.random_state)
        base = fit_base(
            _recode(matrix, self.encoding_, encoding),
            codes,
            weight,
            len(labels),
            is_text=encoding.is_text,
            is_context=self._context_mask(),
            false_alarm_rate=float(self.false_alarm_rate),
            seed=seed,
        )
        met = {name: len(categories) for name, categories in encoding.categories.items()}
        return self._adopt(Detector(labels, encoding, base, met, seed))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class. An unknown attack takes the likeliest attack class."""
        X = check_width(self, X)
        return np.array(self.detector_.labels, self.classes_.dtype)[self.detector_.decisions(X)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Shares of `classes_`, whose argmax is `predict`. They rank; they are not calibrated."""
        X = check_width(self, X)
        return self.detector_.probabilities(X)

    def assess(self, X: Any, sensitivity: float = 0.0, muted: Any = None) -> pl.DataFrame:
        """Per row: attack, family, score, unknown, taught, likeliest. See `Detector.assess`."""
        X = check_width(self, X)
        return self.detector_.assess(X, sensitivity, muted)

    def explain(self, X: Any, n: int = 3) -> list[list[Departure]]:
        """For each of a few rows, up to `n` columns that are unusual, with typical values."""
        X = check_width(self, X)
        return self.detector_.explain(X, n)

    def query(self, X: Any, n: int = 10, weight: Any = None, flagged: Any = None) -> np.ndarray:
        """The positions of up to `n` rows most worth a verdict; none equals a row taught before."""
        return self.questions(X, n, weight, flagged).position

    def questions(
        self, X: Any, n: int = 10, weight: Any = None, flagged: Any = None, muted: Any = None
    ) -> Questions:
        """`query`, with why each row is asked and which rows it stands for."""
        X = check_width(self, X)
        return self.detector_.questions(X, n, weight, flagged, muted)

    def teach(self, X: Any, verdicts: Any) -> Self:
        """Add verdicts: each a class, a new family, `benign`, or just `attack`.

        The result depends only on the base and all verdicts so far, not on their order or on how
        they were divided among calls. So a later verdict on a row does not replace an earlier one:
        each is one vote, and a tie may go either way. Case and outer spaces make no new class.
        """
        check_is_fitted(self)
        if not len(X) and not len(verdicts):
            return self
        X, old = check_width(self, X), self.detector_
        given, codes = read_verdicts(verdicts, len(X), old.labels)

        # What verdicts bring is kept sorted, so that the order of the lessons leaves no trace.
        base_labels = old.labels[: old.base.forest.shares.shape[1]]
        labels = base_labels + sorted({*old.labels, *given} - {*base_labels, None})
        encoding = _with_new_categories(old, X)

        position = {label: at for at, label in enumerate(labels)} | {None: ANY_ATTACK}
        rows = encoding.transform(X)
        classes = np.array([position[label] for label in given], np.int32)[codes]
        if old.layer is not None:
            moved = {at: position[label] for at, label in enumerate(old.labels)}
            earlier = [moved.get(verdict, ANY_ATTACK) for verdict in old.layer.verdicts.tolist()]
            rows = np.vstack([_recode(old.layer.rows, old.encoding, encoding), rows])
            classes = np.concatenate([earlier, classes], dtype=np.int32)
        layer = fit_layer(old.base, rows, classes, len(labels), old.seed)
        return self._adopt(replace(old, labels=labels, encoding=encoding, layer=layer))

    def _adopt(self, detector: Detector) -> Self:
        self.detector_ = detector
        self.encoding_ = detector.encoding
        self.benign_label_ = detector.benign_label
        is_text = isinstance(detector.benign_label, str)
        self.classes_ = np.array(detector.classes, dtype=object if is_text else None)
        return self

    def _context_mask(self) -> np.ndarray:
        columns = self.encoding_.columns
        if strangers := [name for name in self.context_columns if name not in columns]:
            raise InputError(f"context_columns: no column is named {strangers[0]}")
        is_context = np.array([name in self.context_columns for name in columns])
        if is_context.all():
            raise InputError("context_columns: at least one column must be left for the base")
        return is_context


def _other_label(benign: Any) -> Any:
    """The attack class of a model that met none."""
    if benign == ATTACK:
        raise InputError(f"benign_label: cannot be {ATTACK!r}")
    return ATTACK if isinstance(benign, str) else type(benign)(not benign)


def _with_new_categories(detector: Detector, X: Any) -> Encoding:
    """The base's categories in their places, and then, sorted, those that verdicts have brought."""
    categories = {}
    for name, known in detector.encoding.extended(X).categories.items():
        n_base = detector.base_categories[name]
        categories[name] = known[:n_base] + sorted(known[n_base:])
    return replace(detector.encoding, categories=categories)


def _by_frequency(encoding: Encoding, matrix: np.ndarray, weight: np.ndarray) -> Encoding:
    """The same encoding with each column's commonest category first."""
    categories = {}
    for name, known in encoding.categories.items():
        codes = matrix[:, encoding.columns.index(name)]
        totals = np.bincount(codes[codes >= 0].astype(np.intp), weight[codes >= 0], len(known))
        categories[name] = [known[at] for at in np.argsort(-totals, kind="stable") if totals[at]]
    return replace(encoding, categories=categories)


def _recode(matrix: np.ndarray, old: Encoding, new: Encoding) -> np.ndarray:
    """Rows encoded by `old` as `new` would have encoded them."""
    matrix = matrix.copy()
    for name, known in old.categories.items():
        code = {category: at for at, category in enumerate(new.categories[name])}
        column = matrix[:, old.columns.index(name)]
        present = column >= 0
        moved = np.array([code.get(category, -1) for category in known])
        column[present] = moved[column[present].astype(np.intp)]
    return matrix
