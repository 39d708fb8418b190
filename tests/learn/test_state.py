import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from tocsin import InputError
from tocsin.learn import check_saveable, from_state, keeps_training_rows, to_state

LEARNERS = [
    DecisionTreeClassifier(),
    ExtraTreesClassifier(3),
    RandomForestClassifier(5, min_samples_leaf=3, random_state=0),
    KNeighborsClassifier(3, weights="distance"),
    LinearSVC(),
    LogisticRegression(),
    MLPClassifier((5, 4), max_iter=20, random_state=0),
    SVC(),
    SVC(kernel="poly", degree=2, coef0=1, break_ties=True),
    SVC(kernel="linear"),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_a_listed_learner_predicts_the_same_from_plain_arrays(learner, classes, reloaded):
    X, y = make_blobs(400, centers=classes, cluster_std=6, random_state=0)
    fitted = clone(learner).fit(X[:100], np.array(list("abcd"))[y[:100]])
    loaded = reloaded(reloaded(fitted))
    assert type(loaded).__module__.startswith("tocsin")
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X))
    for method in ("predict_proba", "decision_function"):
        assert hasattr(loaded, method) == hasattr(fitted, method)
        if hasattr(fitted, method):
            expected = getattr(fitted, method)(X)
            np.testing.assert_allclose(getattr(loaded, method)(X), expected, atol=1e-6)
    assert keeps_training_rows(fitted) == isinstance(learner, SVC | KNeighborsClassifier)


def test_an_unfitted_learner_keeps_its_settings(reloaded):
    learner = SVC(C=np.inf, class_weight={0: 1.0, 1: np.float32(2)})
    assert reloaded(learner).get_params() == learner.get_params()


@pytest.mark.parametrize("learner", [GaussianNB(), SVC(kernel=np.dot), SVC(kernel="precomputed")])
def test_other_learners_are_refused_before_fitting(learner):
    with pytest.raises(InputError, match=f"^{type(learner).__name__}: cannot be saved"):
        check_saveable(learner)


@pytest.mark.parametrize(
    "state",
    [
        {"type": "object", "class": "fractions.Fraction", "attributes": {}},
        {"type": "object", "class": "tocsin.learn._plain.SVC", "attributes": {}},
        {"type": "object", "class": "tocsin.learn._state.to_state", "attributes": {}},
        {"type": "object", "class": "tocsin.learn._gone.Thing", "attributes": {}},
        {"type": "learner", "class": "GaussianNB", "parameters": {}},
        {"type": "array", "key": "absent"},
        {"type": "list", "items": []},
        {},
    ],
)
def test_only_listed_classes_are_built(state):
    with pytest.raises(InputError, match=r"^model: "):
        from_state(state, {})


def test_a_random_state_resumes_and_cannot_point_outside_itself(reloaded):
    learner = SVC(random_state=np.random.RandomState(3))
    assert reloaded(learner).random_state.rand() == learner.random_state.rand()
    state, arrays = to_state(learner)
    state["parameters"]["random_state"]["state"]["items"][2] = -(10**8)
    with pytest.raises(InputError, match="outside itself"):
        from_state(state, arrays)
