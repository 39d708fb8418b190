"""What every method that takes a target must do when it is given one."""

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

from tocsin import InputError, InputWarning, learn

NAMES = [name for name, method in learn.METHODS.items() if method.takes_target]
pytestmark = pytest.mark.parametrize("name", NAMES)


def network(seed, rows):
    random = np.random.default_rng(seed)
    kind = random.permutation(rows) % 3
    X = pl.DataFrame(
        {
            "bytes": np.exp(random.normal(3 + 3 * kind, 0.4)),
            "rate": np.where(random.random(rows) < 0.05, np.nan, random.normal(kind == 1, 0.1)),
            "service": np.where(kind == 2, "ftp", "http"),
            "constant": 1,
        }
    )
    X[0, "service"] = f"only-{seed}"  # so that the two sides' categories differ
    return X, np.array(["normal", "dos", "probe"])[kind]


def make(name):
    model = learn.make_method(name, benign_label="normal", random_state=0)
    if learn.METHODS[name].needs_target_labels:
        model.set_params(estimator=learn.BatSVM(n_bats=2, n_generations=1), n_estimators=2)
    return model


def test_the_targets_order_changes_nothing(name):
    source, (target, truth), (new, _) = network(0, 150), network(1, 90), network(2, 30)
    by_label = np.argsort(truth)
    shuffled = make(name).fit(*source, X_target=target, y_target=truth)
    ordered = make(name).fit(*source, X_target=target[by_label], y_target=truth[by_label])
    np.testing.assert_allclose(ordered.predict_proba(new), shuffled.predict_proba(new), atol=1e-9)


def test_target_labels_are_needed_or_else_never_read(name):
    source, (target, truth) = network(0, 150), network(1, 90)
    if learn.METHODS[name].needs_target_labels:
        with pytest.raises(InputError, match="needs labels"):
            make(name).fit(*source, X_target=target)
    else:
        without, given = (make(name).fit(*source, target, labels) for labels in (None, truth))
        np.testing.assert_array_equal(given.predict_proba(target), without.predict_proba(target))


@pytest.mark.filterwarnings("ignore:.*ignores 1 of the target's columns")
def test_predicts_on_the_targets_own_columns_before_and_after_saving(name, reloaded):
    def as_target(X):
        return X.select("service", extra=pl.col("rate") * 2, bytes="bytes")

    (target, truth), (new, new_truth) = network(1, 90), network(2, 90)
    model = make(name).fit(*network(0, 300), X_target=as_target(target), y_target=truth)
    loaded = reloaded(model)
    assert loaded.encoding_.columns == list(model.feature_names_in_) == as_target(new).columns
    np.testing.assert_allclose(*(m.predict_proba(as_target(new)) for m in (loaded, model)))
    assert learn.keeps_training_rows(model) == (name in ("tca", "tradaboost", "actradaboost"))
    if name not in ("hetl", "hemap"):  # which pair rows at random
        assert loaded.score(as_target(new), new_truth) > 0.9


@pytest.mark.filterwarnings("ignore:.*no column is shared")
def test_a_target_with_no_shared_column_is_used_or_refused(name):
    source, (target, truth) = network(0, 90), network(1, 60)
    other = target.rename(str.upper)
    if learn.METHODS[name].takes_other_columns:
        assert make(name).fit(*source, other).predict_proba(other).shape == (60, 3)
        return
    with pytest.raises(InputError, match="share no column"):
        make(name).fit(*source, other, truth)
    with pytest.warns(InputWarning, match="ignores 1 of the target's columns"):
        make(name).fit(*source, target.with_columns(extra=1), truth)


def test_with_no_target_it_is_its_base_learner(name):
    random = np.random.default_rng(0)
    X, y = random.integers(0, 50, (160, 1)), random.integers(0, 3, 80)
    tree = DecisionTreeClassifier(max_depth=3)
    model = make(name).set_params(estimator=tree, scaling="none").fit(X[:80], y)
    np.testing.assert_allclose(model.predict_proba(X), clone(tree).fit(X[:80], y).predict_proba(X))


def test_the_target_passes_through_a_pipeline(name):
    target, truth = network(1, 60)
    pipeline = Pipeline([("model", make(name))])
    pipeline.fit(*network(0, 90), model__X_target=target.drop("rate"), model__y_target=truth)
    assert len(pipeline.predict(target.drop("rate"))) == 60


@pytest.mark.filterwarnings("ignore::tocsin.InputWarning")
def test_a_tiny_or_constant_target_gives_a_model_and_an_empty_one_an_error(name):
    source, (target, _) = network(0, 60), network(1, 60)
    for rows in ([0, 1], [0, 0]):
        model = make(name).fit(*source, target[rows], ["normal", "dos"])
        np.testing.assert_allclose(model.predict_proba(target).sum(axis=1), 1)
    with pytest.raises(InputError, match=r"^X_target: has 0 rows"):
        make(name).fit(*source, target[:0], [])
