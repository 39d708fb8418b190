import json

import numpy as np
import polars as pl
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from tocsin import InputError, InputWarning, learn
from tocsin.evaluation import datasets, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::tocsin.InputWarning")


def table(n=300, seed=0):
    """Two attacks, each of which shows in a column of its own."""
    random = np.random.default_rng(seed)
    kind = random.choice(3, n, p=[0.5, 0.25, 0.25])
    values = random.normal(20, 1, (n, 2)) + 9 * np.eye(3)[kind, 1:]
    X = pl.DataFrame(values, ["a", "b"]).with_columns(proto=random.choice(["tcp", "udp"], n))
    return X, np.array(["normal", "flood", "guess"])[kind]


def protocols(n):
    random = np.random.default_rng(1)
    return [
        {},
        {"folds": 3},
        {"protocol": "time", "times": random.permutation(n)},
        {"protocol": "family"},
        {"protocol": "network", "networks": random.integers(3, size=n)},
        {"verdicts": 10},
    ]


class Spy(ClassifierMixin, BaseEstimator):
    """Notes the first column of what it is fitted on, and of what it is then asked about."""

    seen = None

    def fit(self, X, y):
        self.classes_, self.fitted_ = np.unique(y), X[:, 0]
        return self

    def predict(self, X):
        Spy.seen.append((self.fitted_, X[:, 0]))
        return np.repeat(self.classes_[0], len(X))


@pytest.mark.parametrize("options", protocols(600))
def test_a_scored_row_is_never_fitted_on_and_its_place_tells_nothing(options, monkeypatch):
    monkeypatch.setattr(Spy, "seen", [])
    X = np.repeat(np.arange(300.0), 2)[:, None]
    evaluate(Spy(), X, np.repeat(["benign", "dos", "scan"], 200), **options, seeds=2)
    assert len(Spy.seen) >= 2
    for fitted, scored in Spy.seen:
        assert not set(fitted) & set(scored)
        assert abs(np.corrcoef(scored, np.arange(len(scored)))[0, 1]) < 0.4


@pytest.mark.parametrize("options", protocols(1600))
def test_shuffled_labels_score_at_chance(options):
    X, y = table(800)
    twice = np.repeat(np.arange(800), 2)
    found = evaluate(KNeighborsClassifier(1), X[twice], y[twice], **options, shuffle_labels=True)
    assert found.results[0].metrics["auc"] == pytest.approx(0.5, abs=0.07)


def test_given_files_have_their_duplicates_counted_and_the_control_shows_the_leak():
    X, y = table()
    options = {"test": (X[:100], y[:100]), "shuffle_labels": True, "seeds": 1}
    with pytest.warns(InputWarning, match="100 of 100 test rows"):
        assert evaluate(KNeighborsClassifier(1), X, y, **options).results[0].metrics["auc"] == 1
    clean = evaluate(KNeighborsClassifier(1), X, y, **options, distinct=True)
    assert [clean.splits[0][it] for it in ("duplicates", "left_out", "train_rows")] == [0, 100, 200]
    assert clean.results[0].metrics["auc"] < 0.7


@pytest.mark.parametrize("method", ["nb", "adaptive", "coral"])
def test_test_labels_change_no_prediction(method):
    X, y = table()
    test, truth = table(seed=1)
    claimed = []
    for labels in (truth, np.roll(truth, 1)):
        result = evaluate(method, X, y, test=(test, labels), seeds=1)[method]
        claimed.append(np.sum(result.confusion["counts"], axis=0).tolist())
    assert claimed[0] == claimed[1]


def test_preprocessing_sees_only_training_rows():
    X, y = table()
    encoder = make_column_transformer((OneHotEncoder(), ["proto"]), remainder="passthrough")
    test = X.with_columns(proto=pl.lit("gre"))
    with pytest.raises(InputError, match="unknown categories"):
        evaluate(make_pipeline(encoder, LogisticRegression()), X, y, test=(test, y))


@pytest.mark.parametrize("leak", ["number", "text", "gap", "position"])
def test_a_column_that_gives_the_label_away_is_named(leak):
    X, y = table()
    assert evaluate("nb", X, y, seeds=1).warnings == []
    attack = y != "normal"
    columns = {
        "number": np.where(attack, 254.0, 64.0),
        "text": np.where(attack, "kali", "office"),
        "gap": np.where(attack, np.nan, np.arange(300.0)),
        "position": np.argsort(np.argsort(y)),
    }
    with pytest.warns(InputWarning, match=r"gives the label away.*: ttl \("):
        evaluate("nb", X.with_columns(ttl=columns[leak]), y, seeds=1)


def test_any_container_and_any_labels():
    pandas = pytest.importorskip("pandas")
    X, y = table()
    numbers = (y != "normal").astype(int)
    frame = pandas.DataFrame(X.to_dict(as_series=False), index=np.arange(300)[::-1])
    tree = DecisionTreeClassifier(class_weight={0: 1, 1: 2})
    for data, labels in [
        (X[:, :2].to_numpy(), numbers),
        (frame, pandas.Series(numbers > 0)),
        (X, y),
    ]:
        found = evaluate(
            [tree, "nb"] if labels is not y else "nb", data, labels, verdicts=5, seeds=2
        )
        assert not found.failed
        assert found.table()["accuracy"].min() > 0.95
        assert found.table()["accuracy_sd"].null_count() == 0
        json.dumps(found.to_dict(), allow_nan=False)
    assert not hasattr(tree, "tree_")


def test_left_out_families_are_found_only_by_novelty():
    methods = {
        "tree": DecisionTreeClassifier(),
        "novelty": IsolationForest(n_estimators=20),
        "default": "adaptive",
    }
    found = evaluate(methods, *table(600), protocol="family", seeds=1)
    assert [fold["name"] for fold in found["tree"].folds] == ["flood", "guess"]
    assert found["tree"].binary
    assert found["tree"].metrics["detection_rate"] < 0.1
    assert found["novelty"].metrics["auc"] > 0.7
    assert found["default"].metrics["auc"] > 0.9


@pytest.mark.parametrize("method", ["adaptive", "knn", "tradaboost"])
def test_verdicts_mend_a_drift(method):
    X, y = table()
    drifted, truth = table(seed=1)
    test = drifted.with_columns(pl.col("a") + 30), np.char.replace(truth, "normal", "BENIGN")
    steps = evaluate(method, X, y, test=test, verdicts=50, seeds=1)[method].by_verdicts
    assert [it["metrics"]["verdicts"] for it in steps] == [0, 10, 20, 50]
    assert steps[0]["metrics"]["accuracy"] < 0.6 < steps[-1]["metrics"]["accuracy"]


def test_families_and_missing_labels():
    X, y = table()
    labels = [None, *y[1:]]
    for families, classes in [
        ("binary", ["normal", "attack"]),
        ({"flood": "x"}, ["normal", "guess", "x"]),
    ]:
        found = evaluate("nb", X, labels, families=families, seeds=1)
        assert found["nb"].confusion["true"] == classes
        assert found.splits[0]["train_rows"] + found.splits[0]["test_rows"] == 299


def test_only_a_method_made_for_it_takes_other_columns():
    X, y = table()
    test = table(seed=1)[0].rename({"a": "c", "b": "d", "proto": "e"}), table(seed=1)[1]
    found = evaluate(["nb", learn.HeMap()], X, y, test=test, seeds=1)
    assert [it.method for it in found.results] == ["HeMap"]
    assert "columns are not those" in found.failed["nb"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "random"}, "protocol: must be one of"),
        ({"protocol": "time"}, "300 of 300 rows have no time"),
        ({"protocol": "network", "networks": ["one"] * 300}, "two or more"),
        ({"protocol": "given"}, "needs a `test=`"),
        ({"protocol": "family", "test": table()}, "takes no `test=`"),
        ({"protocol": "family", "folds": 3}, "only the stratified"),
        ({"times": [1, 2]}, "300 rows but 2 times"),
        ({"times": ["1/2/2026"] * 300}, "numbers or datetimes"),
        ({"test_size": 1}, "between 0 and 1"),
        ({"benign_label": "fine"}, "none of the labels"),
        ({"families": "kdd"}, "flood: not an attack name"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        evaluate("nb", *table(), **options)


def test_nsl_kdd(data):
    train, test = (datasets.load("nsl-kdd", part, data=data) for part in ("train-20", "test"))
    found = evaluate("nb", *train, test=test, seeds=1)
    assert found.splits[0]["duplicates"] == len(test[0].join(train[0], test[0].columns, "semi")) > 0
    assert not any("label away" in it for it in found.warnings)
    assert 0.7 < found["nb"].metrics["accuracy"] < 0.85
