from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from tocsin.kernels.trees import Nodes, Trees
from tocsin.learn._sklearn_trees import export_trees


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 5)).astype(np.float32)
    y = (X[:, 0] > 0) + (X[:, 1] * X[:, 2] > 0.2).astype(int)
    X[rng.random(X.shape) < 0.1] = np.nan
    return RandomForestClassifier(7, random_state=0).fit(X[:400], y[:400]), X


def test_exported_forest_scores_as_scikit_learn_does(fitted):
    forest, X = fitted
    trees, values = export_trees(forest.estimators_)
    np.testing.assert_allclose(trees.total(X, values) / 7, forest.predict_proba(X))
    np.testing.assert_allclose(
        trees.total(X, values, slice(2, 3)), forest.estimators_[2].predict_proba(X)
    )


def test_narrowing_a_threshold_sends_no_value_the_other_way():
    above = np.float32(0.1)  # slightly more than the float64 0.1
    stump = Nodes(*map(np.array, ([0, 0, 0], [0.1, 0, 0], [1, -1, -1], [2, -1, -1], [1, 0, 0])))
    X = np.array([[above], [np.nextafter(above, np.float32(0))], [np.nan]])
    assert Trees.from_nodes([stump]).leaves(X).ravel().tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("name", "value"),
    [("child", 0), ("child", 10**6), ("child", -(10**6)), ("roots", -1), ("column", -1)],
)
def test_damaged_arrays_are_refused(fitted, name, value):
    trees, _ = export_trees(fitted[0].estimators_)
    damaged = getattr(trees, name).copy()
    damaged[0] = value
    with pytest.raises(ValueError, match="do not form trees"):
        replace(trees, **{name: damaged})


def test_rows_and_values_of_the_wrong_size_are_refused(fitted):
    forest, X = fitted
    trees, values = export_trees(forest.estimators_)
    with pytest.raises(ValueError, match="fewer columns"):
        trees.leaves(X[:, :2])
    with pytest.raises(ValueError, match="each leaf"):
        trees.total(X, values[1:])
