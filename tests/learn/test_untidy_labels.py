import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression

from tocsin import InputError, InputWarning
from tocsin.learn import CORAL, AdaptiveDetector, NaiveBayes, TrAdaBoost

KIND = np.arange(150) % 3
X = np.random.default_rng(0).normal(20, 1, (150, 2)) + 9 * np.eye(3)[KIND, 1:]
NAMES = np.array(["normal", "dos", "probe"])[KIND]


@pytest.fixture(scope="module")
def detector():
    return AdaptiveDetector().fit(X, NAMES).detector_


def test_zero_among_several_numbers_is_benign_only_with_a_warning():
    with pytest.warns(InputWarning, match="class 0 of 3 numbered classes"):
        assert AdaptiveDetector().fit(X, KIND).benign_label_ == 0
    with warnings.catch_warnings(action="error", category=InputWarning):
        AdaptiveDetector(benign_label=0).fit(X, KIND)


def test_pandas_na_is_a_missing_label(detector):
    labels = pd.Series([None, *NAMES[1:]], dtype="string")
    with pytest.raises(InputError, match="y: some labels are missing"):
        NaiveBayes().fit(X, labels)
    with pytest.raises(InputError, match="verdicts: some are missing"):
        AdaptiveDetector.from_detector(detector).teach(X, labels)


@pytest.mark.parametrize(("kind", "wrong"), [(bool, [2, 0.5]), (int, [0.5, np.inf, "dos"])])
def test_a_verdict_must_be_of_the_labels_type(kind, wrong):
    model = AdaptiveDetector().fit(X, (KIND > 0).astype(kind))
    for verdict in wrong:
        with pytest.raises(InputError, match="is not a label like"):
            model.teach(X[:1], [verdict])
    verdict = 2.0 if kind is int else 1.0
    assert model.teach(X[:1], [verdict]).assess(X[:1])["family"].item() == verdict
    assert model.classes_.dtype == kind


@pytest.mark.parametrize(("most", "last"), [("dos", "normal"), ("normal", "dos")])
def test_of_conflicting_verdicts_the_majority_wins(detector, most, last):
    model = AdaptiveDetector.from_detector(detector).teach(X[[0, 0]], [most, most])
    assert model.teach(X[:1], [last]).predict(X[:1]) == [most]


def test_case_and_spaces_make_no_new_class(detector):
    model = AdaptiveDetector.from_detector(detector).teach(X[:4], ["DOS", "dos ", "worm ", "Worm"])
    assert model.teach(X[4:5], ["WORM"]).classes_.tolist() == ["Worm", "dos", "normal", "probe"]


def test_a_target_may_spell_the_classes_its_own_way():
    theirs = np.array(["BENIGN", "DOS", "Probe "])[KIND]
    model = TrAdaBoost(LogisticRegression(), random_state=0)
    model.fit(X[:90], NAMES[:90], X_target=X[90:], y_target=theirs[90:])
    assert model.classes_.tolist() == ["BENIGN", "DOS", "Probe "]
    assert_array_equal(model.predict(X), theirs)


def test_a_target_may_hold_numbered_categories_as_floats():
    source, target = (pd.DataFrame({"p": pd.Categorical(it)}) for it in (KIND, KIND * 1.0))
    model = CORAL().fit(source, NAMES, X_target=target)
    assert model.encoding_.categories == {"p": ["0", "1", "2"]}
