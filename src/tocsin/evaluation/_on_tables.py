"""Fit, teach and score a contender on a table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tocsin import learn
from tocsin.errors import InputError
from tocsin.evaluation._contenders import Contender, Outcome
from tocsin.evaluation._data import Data, on_shared_columns
from tocsin.evaluation._folds import Fold
from tocsin.evaluation.metrics import as_labels, attack_scores, label_text
from tocsin.evaluation.plan import Plan
from tocsin.evaluation.timing import timed

ROUND = 10  # questions asked before learning again, as in `tocsin review`


def round_size(given: int, stop: int) -> int:
    """Rounds grow with the verdicts given, so that a long curve takes few of them."""
    return min(max(ROUND, given // 10), stop - given)


def outcomes(
    contender: Contender, fold: Fold, benign: str, plan: Plan, seed: int
) -> Iterator[Outcome]:
    """The answers for the fold's test rows, at each of the plan's stops."""
    train, test, pool, fitting = fold.train, fold.test, fold.pool, None
    if model := contender.model:
        # Verdicts are given in the model's own word for benign.
        pool = pool.having(label=pool.y.replace(benign, model.about.benign_label))
        benign, estimator = model.about.benign_label, model.scorer
        if model.adapts:
            estimator = learn.AdaptiveDetector.from_detector(estimator)
        elif plan.verdicts:
            raise InputError(
                f"{contender.name}: a saved {model.about.method} model cannot be taught"
            )
        estimator.encoding_.transform(test.take(np.arange(1)).X)  # refuses a lack of columns
        test, pool = (replace(it, X=it.X[model.columns]) for it in (test, pool))
    else:
        if not contender.takes_other_columns:
            train, test, pool = _alike(train, test, pool)
        estimator = contender.build(train, benign, plan, seed)
        with timed() as fitting:
            contender.fit(estimator, train, test)

    asked = np.zeros(0, np.intp)
    for stop in plan.stops:
        if hasattr(estimator, "teach"):
            asked = _teach(estimator, pool, asked, stop)
        elif stop:
            # The pool is in random order, which is how a method that cannot ask gets its rows.
            asked = np.arange(min(stop, len(pool)))
            estimator = contender.build(train, benign, plan, seed)
            _refit(contender, estimator, train, test, pool.take(asked))
        with timed() as predicting:
            predicted = estimator.predict(test.X)
        predicted = as_labels(predicted)
        yield Outcome(
            len(asked),
            predicted.set(predicted == str(benign), None),
            attack_scores(estimator, test.X, benign),
            [label_text(name) for name in getattr(estimator, "classes_", train.y.unique())],
            fitting,
            predicting,
        )


def _alike(train: Data, test: Data, pool: Data) -> tuple[Data, Data, Data]:
    with_test, with_pool = on_shared_columns(train, test), on_shared_columns(train, pool)
    if with_test is None or with_pool is None:
        raise InputError(f"{test.name}: its columns are not those of {train.name}")
    return *with_test, with_pool[1]


def _teach(estimator: Any, pool: Data, asked: np.ndarray, stop: int) -> np.ndarray:
    while len(asked) < stop:
        chosen = np.asarray(estimator.query(pool.X, n=round_size(len(asked), stop)), np.intp)
        if not len(chosen):
            break
        judged = pool.take(chosen)
        estimator.teach(judged.X, judged.targets())
        asked = np.append(asked, chosen)
    return asked


def _refit(contender: Contender, estimator: Any, train: Data, test: Data, judged: Data) -> None:
    if not contender.needs_target_labels:
        train, _, judged = _alike(train, test, judged)
        contender.fit(estimator, train.joined(judged), test)
    elif judged.y.n_unique() > 1:
        estimator.fit(train.X, train.targets(), X_target=judged.X, y_target=judged.targets())
    else:  # a target of one class is refused, so it goes without
        contender.fit(estimator, train, test)
