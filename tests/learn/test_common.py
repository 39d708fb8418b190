"""What every exported estimator must do. A new export is tested here without being listed."""

import doctest
import sys
from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tocsin import InputError, learn

# Settings that keep these checks quick.
SMALL = {
    "ACTrAdaBoost": {"estimator": learn.BatSVM(C=10, gamma=0.3)},
    "BatSVM": {"n_bats": 1, "n_generations": 1},
    "TrAdaBoost": {"estimator": learn.BatSVM(C=10, gamma=0.3)},
    "BoostedNB": {"n_rounds": 5},
    "CIRAFID": {"n_trees": 5, "n_generations": 1},
    "TableClassifier": {"estimator": "knn"},
}


def build(cls):
    estimator = cls(**SMALL.get(cls.__name__, {}))
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    return estimator


EXPORTS = [getattr(learn, name) for name in learn.__all__]
CLASSES = [cls for cls in EXPORTS if isinstance(cls, type) and issubclass(cls, BaseEstimator)]
CLASSIFIERS = [cls for cls in CLASSES if is_classifier(build(cls))]
every_classifier = pytest.mark.parametrize("cls", CLASSIFIERS, ids=lambda cls: cls.__name__)


def traffic(seed, rows=240):
    """Three plain classes, in a frame with a text column and holes."""
    random = np.random.default_rng(seed)
    kind = random.permutation(rows) % 3
    X = pl.DataFrame(
        {
            "bytes": np.exp(random.normal(3 + 3 * kind, 0.4)),
            "rate": random.normal(np.array([0.1, 0.9, 0.5])[kind], 0.05),
            "noise": random.random(rows),
            "service": np.array(["http", "private", "ftp"])[kind],
        }
    )
    holes = {name: pl.Series(random.random(rows) > 0.03) for name in X.columns}
    X = X.select(pl.when(kept).then(name).alias(name) for name, kept in holes.items())
    return X, np.array(["normal", "dos", "probe"])[kind]


def for_traffic(cls):
    estimator = build(cls)
    if "benign_label" in estimator.get_params():
        estimator.set_params(benign_label="normal")
    return estimator


@cache
def fitted(cls):
    return for_traffic(cls).fit(*traffic(0))


@parametrize_with_checks([build(cls) for cls in CLASSES])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_classifier
def test_learns_from_text_columns_and_missing_values(cls):
    X, y = traffic(1)
    probabilities = fitted(cls).predict_proba(X)
    predicted = fitted(cls).predict(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_array_equal(predicted, fitted(cls).classes_[probabilities.argmax(axis=1)])
    assert np.mean(predicted == y) > 0.9


@every_classifier
def test_takes_unseen_categories_infinities_and_empty_rows(cls):
    X = pl.DataFrame(
        {
            "bytes": [20.0, np.inf, None],
            "rate": [0.1, -np.inf, None],
            "noise": [0.5, 1e30, None],
            "service": ["gopher", "http", None],
        }
    )
    np.testing.assert_allclose(fitted(cls).predict_proba(X).sum(axis=1), 1, rtol=1e-5)


@every_classifier
def test_pandas_and_polars_agree(cls):
    X, _ = traffic(1)
    pandas = pytest.importorskip("pandas").DataFrame(X.to_dict(as_series=False))
    np.testing.assert_allclose(fitted(cls).predict_proba(pandas), fitted(cls).predict_proba(X))


@every_classifier
def test_refuses_a_missing_column_by_name(cls):
    with pytest.raises(ValueError, match="rate"):
        fitted(cls).predict(traffic(1)[0].drop("rate"))


@every_classifier
def test_works_in_a_pipeline_inside_a_search(cls):
    estimator = for_traffic(cls)
    grid = {f"model__{name}": [value] for name, value in estimator.get_params(deep=False).items()}
    search = GridSearchCV(Pipeline([("model", estimator)]), grid, cv=2, error_score="raise")
    assert search.fit(*traffic(0)).best_score_ > 0.8


@every_classifier
def test_a_seed_fixes_the_result(cls):
    X, _ = traffic(1)
    again = clone(fitted(cls)).fit(*traffic(0))
    np.testing.assert_array_equal(again.predict_proba(X), fitted(cls).predict_proba(X))


@every_classifier
def test_predicts_the_same_after_saving(cls, reloaded):
    X, _ = traffic(1)
    learn.check_saveable(for_traffic(cls))
    loaded = reloaded(fitted(cls))
    assert type(loaded) is cls
    np.testing.assert_array_equal(loaded.predict(X), fitted(cls).predict(X))
    np.testing.assert_allclose(loaded.predict_proba(X), fitted(cls).predict_proba(X), atol=1e-5)


@every_classifier
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_state_cannot_read_out_of_bounds(cls):
    """A kernel that trusted one of these arrays would take the interpreter down."""
    X = traffic(1)[0][:20]
    state, arrays = learn.to_state(fitted(cls))
    refused = 0
    for key, array in list(arrays.items())[:40]:
        damaged = [array.ravel()[:0]]
        if array.dtype.kind in "iu":
            limits = np.iinfo(array.dtype)
            damaged += [np.full_like(array, limit // 2) for limit in (limits.min, limits.max)]
        for wrong in damaged:
            try:
                learn.from_state(state, arrays | {key: wrong}).predict(X)
            except (ValueError, IndexError):
                refused += 1
    assert refused


@pytest.mark.parametrize("module", sorted({it.__module__ for it in [*CLASSES, learn.mmd_weights]}))
def test_the_examples_in_docstrings_run(module):
    result = doctest.testmod(sys.modules[module])
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("name", learn.METHODS)
def test_every_method_name_builds_a_seeded_classifier(name):
    estimator = learn.make_method(name, benign_label="normal", random_state=7)
    assert type(estimator) in CLASSIFIERS
    assert estimator.get_params().get("random_state", 7) == 7
    assert estimator.get_params().get("benign_label", "normal") == "normal"


def test_an_unknown_method_name_lists_the_known_ones():
    with pytest.raises(InputError, match=r"^adaboost: .*adaptive"):
        learn.make_method("adaboost")
