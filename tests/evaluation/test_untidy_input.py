import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.tree import DecisionTreeClassifier

from tocsin import InputError
from tocsin.detection import training
from tocsin.evaluation import evaluate
from tocsin.learn import AdaptiveDetector

pytestmark = pytest.mark.filterwarnings("ignore::tocsin.InputWarning")

KIND = np.arange(150) % 3
VALUES = np.random.default_rng(0).normal(20, 1, (150, 2)) + 9 * np.eye(3)[KIND, 1:]
X = pl.DataFrame(VALUES, ["a", "b"])
NAMES = np.array(["normal", "dos", "probe"])[KIND]
TREE = DecisionTreeClassifier()


def saved(X, y, **options):
    return training.train(training.Examples("table", "t", X, pl.Series(y)), **options)


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_column_that_the_model_never_sees_does_not_part_copies(is_saved):
    random = np.random.default_rng(0)
    train, test = (pl.DataFrame(random.normal(size=(100, 3))) for _ in range(2))
    y, y_test = random.choice(["normal", "dos"], (2, 100))
    copies = pl.concat([test] * 6).with_columns(extra=pl.int_range(600)), np.tile(y_test, 6)
    methods = {"tree": TREE}
    if is_saved:  # the tree sees the extra column, and the saved model does not
        methods["saved"], train = saved(train, y), train.with_columns(extra=0)
    found = evaluate(methods, train, y, test=copies, verdicts=100, seeds=1)
    assert found["saved" if is_saved else "tree"].metrics["accuracy"] < 0.7


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (pd.Series([None, *KIND[1:]], dtype="Int64"), {}),
        (pl.Series([None, *KIND[1:].tolist()]), {"test": (X, KIND)}),
        (KIND, {"test": (X, KIND * 1.0)}),
        (KIND * 1.0, {"benign_label": 0}),
        (KIND.astype(str), {"test": (X, (KIND * 1.0).astype(str)), "benign_label": 0.0}),
    ],
)
def test_numbered_labels_are_the_same_as_integers_and_as_floats(y, options):
    result = evaluate(TREE, X, y, seeds=1, **options).results[0]
    assert min(result.metrics["auc"], result.metrics["accuracy"]) > 0.95
    assert [it["class"] for it in result.per_class] == ["0", "1", "2"] and not result.binary


def test_verdicts_may_bring_a_numbered_class():
    known = KIND < 2
    found = evaluate(
        "adaptive", VALUES[known], KIND[known], test=(VALUES, KIND), verdicts=10, seeds=1
    )
    assert "2" in found["adaptive"].confusion["predicted"]


def test_taking_zero_for_benign_among_several_numbers_is_a_warning():
    def warns(y, **options):
        return "Class 0 of" in str(evaluate(TREE, X, y, seeds=1, **options).warnings)

    assert warns(KIND) and not warns(KIND, benign_label=0) and not warns(KIND % 2)


def test_a_methods_own_benign_label_is_adopted_or_refused():
    for method in (AdaptiveDetector(benign_label=1), saved(X, KIND.astype(str), benign_label="1")):
        found = evaluate(method, X, KIND, seeds=1)
        assert found.benign == "1" and "Class 0 of" not in str(found.warnings)
        assert len(found.results[0].per_class) == 3
    with pytest.raises(InputError, match="its benign_label is 1, but the evaluation's is 2"):
        evaluate(AdaptiveDetector(benign_label=1), X, KIND, benign_label=2)
    with pytest.raises(InputError, match="its benign_label is 0"):
        evaluate([AdaptiveDetector(benign_label=it) for it in (0, 1)], X, KIND)


def test_python_is_told_of_keywords_and_not_of_flags():
    with pytest.raises(InputError, match=r"with `benign_label=`$"):
        evaluate(TREE, X, KIND + 1)
    found = evaluate(TREE, X, NAMES, test=(X, NAMES), seeds=1)
    assert "`distinct=True`" in found.warnings[0] and "--" not in str(found.warnings + found.notes)


def test_a_class_that_most_folds_lack_still_counts():
    y = np.array(["rare", *NAMES[1:]])
    result = evaluate(TREE, X, y, folds=10, seeds=1).results[0]
    by_class = [it["metrics"]["f1"] for it in result.per_class]
    assert result.metrics["macro_f1"] == pytest.approx(np.mean(by_class))
    assert result.metrics["macro_f1"] <= 0.75
    assert result.by_verdicts[-1]["metrics"] == result.metrics


class Broken(DecisionTreeClassifier):
    def predict(self, X):
        raise KeyError("lost")


def test_no_failure_costs_the_other_methods_results():
    found = evaluate([TREE, LocalOutlierFactor(), Broken()], X, NAMES, seeds=1)
    assert [it.method for it in found.results] == ["DecisionTreeClassifier"]
    assert "novelty=True" in found.failed["LocalOutlierFactor"]
    assert found.failed["Broken"] == "KeyError: 'lost'"


def test_training_and_test_rows_may_come_in_different_containers():
    columns = {"a": VALUES[:, 0], "b": VALUES[:, 1], "proto": ["tcp", "udp"] * 75}
    frames = pd.DataFrame(columns), pl.DataFrame(columns)
    scores = {
        evaluate("c45", train[:9], NAMES[:9], test=(test, NAMES), verdicts=10, seeds=1)
        .results[0]
        .metrics["accuracy"]
        for train in frames
        for test in (*frames, frames[0].to_numpy())
    }
    assert min(scores) > 0.8
