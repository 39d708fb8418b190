"""The steps of the ACTrAdaBoost paper, on cases small enough to work by hand."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from tocsin import InputError
from tocsin.learn import ACTrAdaBoost, BatSVM, TrAdaBoost, mmd_weights
from tocsin.learn._rows import draw_rows, thin
from tocsin.learn._transfer import mmd
from tocsin.learn._transfer.bat import _Trials, bat_search
from tocsin.learn._transfer.boosting import round_vote


def plane(seed, rows, shift=0.0):
    X = np.random.default_rng(seed).normal(shift, 1, (rows, 2))
    return X, np.where(X[:, 0] > X[:, 1], "attack", "normal")


def squared_mmd(weights, X, target, gamma):
    rows = np.vstack([X, target])
    signed = np.concatenate([weights / len(X), np.full(len(target), -1 / len(target))])
    return signed @ rbf_kernel(rows, gamma=gamma) @ signed


def dense_optimum(X, target, gamma, upper):
    """The same programme as bounded least squares, for SciPy's active-set solver."""
    values, vectors = np.linalg.eigh(rbf_kernel(np.vstack([X, target]), gamma=gamma))
    features = (vectors * np.sqrt(values.clip(0))).T
    goal = len(X) * features[:, len(X) :].mean(axis=1)
    return lsq_linear(features[:, : len(X)], goal, (0, upper), method="bvls").x


def test_mmd_weights_by_hand():
    # Rows this far apart have K = I, so each weight is n/m times the target rows that sit on it.
    source, target = [[0.0], [10.0], [20.0]], [[0.0]] * 5 + [[10.0]]
    np.testing.assert_allclose(mmd_weights(source, target, gamma=1), [1, 0.5, 0], atol=1e-6)
    np.testing.assert_allclose(
        mmd_weights(source, target, gamma=1, max_weight=9), [2.5, 0.5, 0], atol=1e-6
    )


@pytest.mark.parametrize("upper", [1, 3])
def test_mmd_weights_reach_a_dense_solvers_optimum(upper):
    X, target = plane(0, 120)[0], plane(1, 50, shift=1)[0]
    weights = mmd_weights(X, target, gamma=0.7, max_weight=upper)
    best = squared_mmd(dense_optimum(X, target, 0.7, upper), X, target, 0.7)
    assert weights.min() == 0
    assert weights.max() == upper
    assert squared_mmd(weights, X, target, 0.7) == pytest.approx(best, rel=0.005)


def test_mmd_weights_in_blocks_come_close_to_the_whole_programme(monkeypatch):
    X, target = plane(0, 1200)[0], plane(1, 100, shift=1)[0]
    whole = squared_mmd(mmd_weights(X, target, gamma=0.5), X, target, 0.5)
    monkeypatch.setattr(mmd, "_EXACT_ROWS", 300)
    monkeypatch.setattr(mmd, "_BLOCK_ROWS", 300)
    in_blocks = squared_mmd(mmd_weights(X, target, gamma=0.5), X, target, 0.5)
    assert whole != in_blocks == pytest.approx(whole, rel=0.01)


def test_the_bats_find_the_bottom_of_a_bowl():
    box = np.full(2, -5.0), np.full(2, 5.0)
    best, curve = bat_search(
        lambda at: np.sum((at - [2, -3]) ** 2), *box, np.zeros(2), 8, 40, np.random.RandomState(0)
    )
    np.testing.assert_allclose(best, [2, -3], atol=0.2)
    assert len(curve) == 41
    assert np.all(np.diff(curve) <= 0)


def test_bat_svm_finds_the_narrow_kernel_that_stripes_need():
    X = np.random.default_rng(0).uniform(0, 8, (500, 1))
    y = X[:, 0].astype(int) % 2
    tuned = BatSVM(scaling="minmax", random_state=0).fit(X[:250], y[:250])
    assert tuned.score(X[250:], y[250:]) > 0.9 > 0.8 > SVC().fit(X[:250], y[:250]).score(X, y)


def test_bat_svm_with_given_settings_is_that_svm():
    X, y = plane(0, 80)
    weight = np.linspace(0.01, 0.2, 80)
    ours = BatSVM(C=2, gamma=3, scaling="none").fit(X, y, weight)
    margins = SVC(C=2, gamma=3).fit(X, y, weight).decision_function(X)
    odds = ours.predict_proba(X)
    np.testing.assert_allclose(np.log(odds[:, 1] / odds[:, 0]) / ours.slope_, margins, atol=5e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_search_scores_held_out_rows_as_scikit_learn_does(n_classes):
    X, codes = plane(0, 60)[0], np.arange(60) % n_classes
    trials = _Trials(X, codes, np.ones(60), np.random.RandomState(0))
    for held in trials.folds:
        expected = SVC(C=2, gamma=3).fit(X[~held], codes[~held]).decision_function(X[held])
        np.testing.assert_allclose(trials._margins(2, 3)[held], expected, atol=1e-6)


class Sign(ClassifierMixin, BaseEstimator):
    """Calls positive rows class 1 with a fixed confidence, and notes the weights it is given."""

    seen: ClassVar[list] = []

    def __init__(self, confidence=1.0):
        self.confidence = confidence

    def fit(self, X, y, sample_weight):
        self.classes_ = np.array([0, 1])
        self.seen.append(dict(zip(X[:, 0].tolist(), sample_weight, strict=True)))
        return self

    def predict_proba(self, X):
        second = np.where(X[:, 0] > 0, self.confidence, 1 - self.confidence)
        return np.column_stack([1 - second, second])


def two_rounds(base, target_labels, **settings):
    """The model, and the second round's weights. Sign is wrong about source row 2."""
    Sign.seen.clear()
    model = TrAdaBoost(base, n_estimators=2, scaling="none", **settings)
    model.fit([[1.0], [2.0]], [1, 0], [[3.0], [4.0], [-5.0], [-6.0]], target_labels)
    assert Sign.seen[0] == {1: 2, 2: 2, 3: 1, 4: 1, -5: 1, -6: 1}  # 1/n and 1/m, times m
    return model, Sign.seen[1]


def test_the_printed_update_by_hand():
    model, weights = two_rounds(Sign(), [1, 0, 0, 0], loss="zero-one")
    # e = 1/4, so the wrong target row is divided by 1/3; then e = 1/2, which earns no vote.
    expected = {1: 2, 2: 2 / (1 + np.sqrt(np.log(2))), 3: 1, 4: 3, -5: 1, -6: 1}
    assert weights == pytest.approx({row: weight / 1.5 for row, weight in expected.items()})
    np.testing.assert_allclose(model.errors_, [0.25, 0.5])
    np.testing.assert_allclose(model.votes_, [np.log(3), 0], atol=1e-12)


def test_the_probability_loss_sees_doubt_where_the_printed_loss_sees_a_perfect_fit():
    printed, _ = two_rounds(Sign(0.8), [1, 1, 0, 0], loss="zero-one")
    ours, weights = two_rounds(Sign(0.8), [1, 1, 0, 0])
    assert printed.errors_[0] == 0
    assert np.isfinite(printed.votes_).all()
    assert ours.errors_[0] == pytest.approx(0.2)
    assert weights[2] / weights[1] == pytest.approx((1 + np.sqrt(np.log(2))) ** -0.6)


def test_rounds_no_better_than_chance_still_leave_a_model():
    model, weights = two_rounds(Sign(), [0, 0, 1, 0], loss="zero-one")
    assert not model.votes_.any()
    assert weights[3] == weights[-6]
    assert model.predict([[1.0], [-1.0]]).tolist() == [1, 0]
    assert round_vote(0.6, 2) == 0
    assert round_vote(0.6, 4) == pytest.approx(np.log(2))


@pytest.mark.parametrize(("voting", "first"), [("all", 0), ("last-half", 2)])
def test_both_voting_rules(voting, first):
    X, y = plane(0, 60)
    model = TrAdaBoost(LogisticRegression(), voting=voting, scaling="none")
    model.fit(X, y[::-1], *plane(1, 30))
    opinions = [learner.model.predict_proba(X) for learner in model.learners_[first:]]
    expected = np.average(opinions, axis=0, weights=model.votes_[first:])
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    stages = list(model.staged_predict(X))
    assert len(stages) == 5
    np.testing.assert_array_equal(stages[-1], model.predict(X))


def test_samples_lose_no_class():
    codes, random = np.array([0] * 99 + [1]), np.random.RandomState(0)
    assert 99 in draw_rows(codes, np.where(codes, 1e-9, 1), random)
    kept, weight = thin(codes, np.ones(100), 10, random)
    np.testing.assert_allclose(np.bincount(codes[kept], weight), [9.9, 0.1])


def test_a_base_learner_without_weights_is_boosted_on_resamples():
    model = TrAdaBoost(KNeighborsClassifier(3), random_state=0).fit(*plane(0, 200), *plane(1, 30))
    assert model.score(*plane(2, 200)) > 0.9


@pytest.mark.parametrize("cls", [TrAdaBoost, ACTrAdaBoost])
def test_of_several_sources_the_helpful_one_is_used(cls):
    X, y = plane(0, 2000)
    groups = np.repeat(["contrary", "helpful"], 1000)
    y[:1000] = np.where(y[:1000] == "attack", "normal", "attack")
    model = cls(LogisticRegression(), source_weight=1, random_state=0)
    model.fit(X, y, *plane(1, 10), groups=groups)
    assert model.chosen_groups_.tolist() == [1] * 5
    assert model.score(*plane(2, 300)) > 0.9


def active(**settings):
    return ACTrAdaBoost(LogisticRegression(C=10), scaling="none", random_state=0, **settings)


def test_questions_go_to_the_border_and_never_to_screened_out_rows():
    X, y = plane(0, 2000)
    X[1000:] += 30  # as near to the border, but nowhere near the target
    model = active(mmd_gamma=0.5).fit(X, y, *plane(1, 20))
    assert model.n_queries_ == len(set(model.queried_)) == 100
    assert model.queried_.max() < 1000
    distance = np.abs(X[:, 0] - X[:, 1])
    assert np.median(distance[model.queried_[20:]]) < np.median(distance) / 3


def test_only_the_labels_that_it_asks_for_are_read():
    X, y = plane(0, 1000)
    asked = []

    def oracle(rows):
        asked.extend(rows)
        return y[rows]

    by_oracle = active().fit(X, None, *plane(1, 20), oracle=oracle)
    spoiled = np.full(len(y), "unread", dtype=object)
    spoiled[asked] = y[asked]
    by_labels = active().fit(X, spoiled, *plane(1, 20))
    assert by_labels.queried_.tolist() == asked
    assert by_labels.classes_.tolist() == ["attack", "normal"]
    np.testing.assert_array_equal(by_labels.predict_proba(X), by_oracle.predict_proba(X))


def test_questions_stop_once_the_answers_are_foreseen():
    X, y = plane(0, 2000)
    X[:, 0] += np.where(y == "attack", 4, -4)
    model = active(max_queries=500).fit(X[40:], y[40:], X[:40], y[:40])
    assert 50 <= model.n_queries_ < 100
    assert model.query_curve_[-1] >= 0.95


def give_up(rows):
    raise StopIteration


@pytest.mark.parametrize(
    ("oracle", "n_queries"),
    [
        (give_up, 0),
        (lambda rows: ["normal", "attack"], 2),
        (lambda rows: [None] * len(rows), 50),
        (lambda rows: [pd.NA] * len(rows), 50),
        (lambda rows: ["normal"] * len(rows), 50),
    ],
)
def test_an_oracle_may_quit_skip_or_know_one_class(oracle, n_queries):
    model = active().fit(plane(0, 1000)[0], None, *plane(1, 40), oracle=oracle)
    assert model.n_queries_ == n_queries
    assert model.score(*plane(2, 200)) > 0.85


def test_a_misleading_source_is_dropped_and_a_helpful_one_kept():
    X, y = plane(0, 2000)
    contrary = np.where(y == "attack", "normal", "attack")
    assert active().fit(X, y, *plane(1, 16)).source_weight_ > 0
    guarded = active().fit(X, contrary, *plane(1, 16))
    assert guarded.source_weight_ == 0
    assert guarded.score(X, y) > 0.9


@pytest.mark.parametrize("cls", [TrAdaBoost, ACTrAdaBoost])
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "needs labels for the target"),
        (["normal"] * 4, "only one class, 'normal'"),
        (["normal", "attack"], "y_target: has 2 values for 4 rows"),
        (["normal", "attack", None, "attack"], "y_target: some labels are missing"),
        ([0, 1, 0, 1], "text and the other's are numbers"),
    ],
)
def test_unusable_target_labels_are_refused(cls, labels, message):
    with pytest.raises(InputError, match=message):
        cls(LogisticRegression()).fit(*plane(0, 100), plane(1, 4)[0], labels)


def test_a_source_needs_labels_or_an_oracle_but_not_both():
    X, y = plane(0, 100)
    with pytest.raises(InputError, match="or an oracle"):
        active().fit(X, None, *plane(1, 10))
    with pytest.raises(InputError, match="takes the place of y"):
        active().fit(X, y, *plane(1, 10), oracle=give_up)
