"""ACTrAdaBoost: screen an unlabelled source, ask for a few of its labels, then boost."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state, column_or_1d

from tocsin.errors import InputError
from tocsin.learn._input import Training, check_length, check_table
from tocsin.learn._parameters import check_count, check_range
from tocsin.learn._rows import distinct
from tocsin.learn._transfer.boosting import TrAdaBoost, encode_groups
from tocsin.learn._transfer.mmd import match_means
from tocsin.learn._transfer.questions import Interview, Oracle, encode_answers, label_actively

_BUDGET_SHARE, _BUDGET_CAP = 0.05, 1000


class ACTrAdaBoost(TrAdaBoost):
    """Active transfer learning: a source without labels, a few questions, and a labelled target.

    Source rows that `mmd_weights` gives no weight are set aside. Of the rest, those that a learner
    is least sure of are labelled by an oracle, batch by batch. `TrAdaBoost` then learns from these
    answers and the target.

    Parameters
    ----------
    estimator : the learner that picks the questions and is boosted; by default `BatSVM`.
    max_queries : the most labels to ask for; by default 5% of the source, and 1,000 at most.
    batch_size : rows in the first batches; later ones are a quarter of the answers so far.
    accuracy_threshold : stop asking once the learner foresees this share of the last 50 answers.
    mmd_gamma : the screening kernel's width; by default 1 / the total variance.

    The other parameters are those of `TrAdaBoost`; the paper's `source_weight` is 1.

    Attributes
    ----------
    n_queries_, queried_ : how many source rows it asked about, and their positions, in order.
    n_screened_ : how many source rows the screening kept.
    query_curve_ : the accuracy that `accuracy_threshold` is compared with, after each batch.

    Examples
    --------
    >>> random = np.random.default_rng(0)
    >>> X, X_target = random.normal(0, 2, (2000, 2)), random.normal(1, 1, (20, 2))
    >>> model = ACTrAdaBoost(random_state=0).fit(
    ...     X, None, X_target, X_target[:, 0] > 1, oracle=lambda rows: X[rows, 0] > 1
    ... )
    >>> model.n_queries_ <= 100, model.predict([[0, 1], [2, 1]]).tolist()
    (True, [False, True])
    """

    max_source_rows = None  # the budget bounds the labelled source

    def __init__(
        self,
        estimator: Any = None,
        *,
        max_queries: int | None = None,
        batch_size: int = 10,
        accuracy_threshold: float = 0.95,
        mmd_gamma: float | None = None,
        n_estimators: int = 5,
        voting: str = "all",
        loss: str = "probability",
        source_weight: float | str = "auto",
        retune: bool = False,
        scaling: str = "log",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.max_queries = max_queries
        self.batch_size = batch_size
        self.accuracy_threshold = accuracy_threshold
        self.mmd_gamma = mmd_gamma
        self.n_estimators = n_estimators
        self.voting = voting
        self.loss = loss
        self.source_weight = source_weight
        self.retune = retune
        self.scaling = scaling
        self.random_state = random_state

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        X_target: Any = None,
        y_target: Any = None,
        *,
        oracle: Oracle | None = None,
        groups: Any = None,
    ) -> Self:
        """Learn from a labelled target and from the source labels that it asks for.

        The answers come from `y`, of which nothing else is read, or from `oracle`: a function from
        an array of source positions to their labels. It may give None for a row that it cannot
        label, and ends the questions by giving fewer labels or raising StopIteration. With no
        target this fits the base learner on all of `y`.
        """
        self._check_parameters()
        random = check_random_state(self.random_state)
        if oracle is not None and (y is not None or X_target is None):
            raise InputError("oracle: takes the place of y, and needs a labelled target")
        if X_target is None:
            self._fit_alone(X, y, y_target, None, random)
            self.n_queries_ = self.n_screened_ = check_table(X).shape[0]
            self.queried_, self.query_curve_ = np.empty(0, dtype=np.intp), np.empty(0)
            return self
        source, dense, target_labels = self._meet_labelled_target(X, X_target, y_target)
        group = encode_groups(groups, len(source))
        oracle = _reader_of(y, len(source)) if oracle is None else oracle
        target = Training(dense, target_labels[1], np.ones(len(dense)))
        base = self._base_for(target, random)
        answers = self._interview_sources(oracle, source, group, target, base, random)
        rows = np.array(list(answers), dtype=np.intp)
        labels = encode_answers(answers) if answers else (target_labels[0], rows)
        codes, target_codes = self._join_labels(labels, target_labels)
        answered = Training(source[rows], codes, np.ones(len(rows)))
        self._boost(base, answered, group[rows], target._replace(y=target_codes), random)
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("max_queries", self.max_queries, 0, optional=True)
        check_count("batch_size", self.batch_size)
        check_range("accuracy_threshold", self.accuracy_threshold, 0, 1)
        if self.mmd_gamma is not None:
            check_range("mmd_gamma", self.mmd_gamma, 0, np.inf, above=True)

    def _interview_sources(
        self,
        oracle: Oracle,
        source: np.ndarray,
        group: np.ndarray,
        target: Training,
        base: Any,
        random: np.random.RandomState,
    ) -> dict[int, Any]:
        """Screen and label each source on its own, since they may contradict one another."""
        budget = self.max_queries
        if budget is None:
            budget = min(int(_BUDGET_SHARE * len(source)), _BUDGET_CAP)
        asked: list[int] = []
        answers: dict[int, Any] = {}
        curve, self.n_screened_ = [], 0
        n_groups = group.max() + 1
        for number in range(n_groups):
            rows = np.flatnonzero(group == number)
            rows = rows[match_means(source[rows], target.X, random, self.mmd_gamma) > 0]
            self.n_screened_ += len(rows)
            # Copies of a row would all be equally uncertain, and fill a batch between them.
            pool = rows[distinct(source[rows])[0]] if len(rows) else rows
            interview = Interview(oracle, (budget - len(asked)) // (n_groups - number))
            curve += label_actively(
                interview,
                source,
                pool,
                target,
                base,
                self.batch_size,
                self.accuracy_threshold,
                random,
            )
            asked += interview.asked
            answers |= interview.answers
            if interview.ended:
                break
        self.queried_, self.query_curve_ = np.array(asked, dtype=np.intp), np.array(curve)
        self.n_queries_ = len(asked)
        return answers


def _reader_of(y: Any, n_rows: int) -> Oracle:
    if y is None:
        raise InputError("ACTrAdaBoost: needs the source's labels as y, or an oracle to ask")
    labels = column_or_1d(y, warn=True)
    check_length("y", len(labels), n_rows)
    return lambda rows: labels[rows].tolist()
