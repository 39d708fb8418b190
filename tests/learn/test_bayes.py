"""The discretiser, naive Bayes and its clustered, boosted and bagged forms, worked by hand."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tocsin import InputError
from tocsin.learn import IDNBC, BoostedNB, HybridBagging, NaiveBayes, _rows
from tocsin.learn._bayes import BayesLearner
from tocsin.learn._discretiser import Discretiser, most_alike
from tocsin.learn._input import Training
from tocsin.learn._naive_bayes import boost_weights
from tocsin.learn._rows import distinct, merge_rows, take, within_class_cap

XOR = [["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"]], [0, 1, 1, 0]


def rows(X, y, weight=None):
    weight = np.ones(len(y)) if weight is None else np.array(weight, float)
    return Training(np.array(X, np.float32).reshape(len(y), -1), np.array(y), weight)


def cuts(values, y, rule):
    return Discretiser.fit(rows(values, y), np.array([False]), rule).cuts(0).tolist()


def test_boundary_cuts_fall_wherever_the_class_changes():
    # The value 5 has both classes, so it is cut off on both sides.
    assert cuts([1, 2, 3, 4, 5, 5, 6], [0, 0, 1, 1, 1, 0, 1], "boundary") == [2.5, 4.5, 5.5]


def test_mdl_keeps_only_the_cut_that_pays():
    y = [0] * 20 + [1] * 20
    y[10] = 1
    assert cuts(range(40), y, "boundary") == [9.5, 10.5, 19.5]
    assert cuts(range(40), y, "mdl") == [19.5]


def test_mdl_test_is_fayyad_and_iranis():
    # Setting one row apart gains n H(1/n) bits and costs log2(n - 1) + log2(7) - 2 H(1/n):
    # 3.90 against 3.83 for n = 6, but 4.14 against 4.21 for n = 7.
    assert cuts(range(6), [1] + [0] * 5, "mdl") == [0.5]
    assert cuts(range(7), [1] + [0] * 6, "mdl") == []


def test_missing_and_unseen_values_take_their_columns_first_slot():
    bins = Discretiser.fit(rows([[0, 1], [1, 9]], [0, 1]), np.array([True, False]), "boundary")
    X = np.array([[0, 5], [1, 5.1], [-1, np.nan], [2, 1e30], [np.nan, -1e30]], np.float32)
    assert_array_equal(bins.transform(X), [[1, 4], [2, 5], [0, 3], [0, 5], [0, 4]])


def test_more_slots_than_sixteen_bits_hold():
    X = np.arange(70_000, dtype=np.float32)[:, None]
    bins = Discretiser.fit(rows(X, np.arange(70_000) % 2), np.array([False]), "boundary")
    assert_array_equal(bins.transform(X)[:, 0], 1 + np.arange(70_000))


def test_copies_merge_into_weights_whatever_their_order():
    data = rows([3, np.nan, 3, 3, np.nan, 7], [0, 1, 0, 1, 1, 0], [1, 1, 2, 4, 1, 0])
    merged = merge_rows(data)
    found = sorted(zip(np.nan_to_num(merged.X[:, 0]), merged.y, merged.weight, strict=True))
    assert found == [(0, 1, 2), (3, 0, 3), (3, 1, 4)]
    assert_array_equal(merge_rows(take(data, np.arange(6)[::-1])).X, merged.X)


def test_distinct_rows_across_blocks():
    X = np.random.default_rng(0).integers(0, 30, (20_000, 3)).astype(np.float32)
    first, place = distinct(X)
    assert len(first) == len(np.unique(X, axis=0))
    assert_array_equal(X[first][place], X)


def test_rows_whose_hashes_collide_stay_distinct(monkeypatch):
    monkeypatch.setattr(_rows, "hash_bytes", lambda matrix: np.zeros(len(matrix), np.uint64))
    X = np.array([[1, 2], [3, 4], [1, 2]], np.float32)
    first, place = distinct(X)
    assert_array_equal(X[first][place], X)


def test_a_cap_thins_the_largest_classes_only():
    y = np.repeat([0, 1, 2], [100, 3, 40])
    assert_array_equal(np.bincount(y[within_class_cap(y, 53)]), [25, 3, 25])
    assert within_class_cap(y, 143).all()


def test_naive_bayes_posterior():
    X = [["tcp", "S0"], ["tcp", "S0"], ["tcp", "SF"], ["udp", "SF"], ["tcp", None]]
    model = NaiveBayes(alpha=1).fit(X, [1, 1, 0, 0, 0])
    # Class 0 has three rows, but only two with a flag.
    both = np.array([3 / 5 * 3 / 5 * 1 / 4, 2 / 5 * 3 / 4 * 3 / 4])
    first_only = np.array([3 / 5 * 3 / 5, 2 / 5 * 3 / 4])
    assert_allclose(
        model.predict_proba([["tcp", "S0"], ["tcp", None], ["tcp", "never seen"]]),
        [both / both.sum(), first_only / first_only.sum(), first_only / first_only.sum()],
        rtol=1e-6,
    )


def test_a_thousand_columns_do_not_underflow():
    X = np.repeat([["a"], ["b"]], 1200, axis=1)
    assert_allclose(NaiveBayes(alpha=1).fit(X, [0, 1]).predict_proba(X), np.eye(2))


def test_weights_that_sum_to_one_are_not_drowned_by_smoothing():
    X, y = np.arange(40.0)[:, None], np.arange(40) // 20
    scaled = NaiveBayes().fit(X, y, np.full(40, 1 / 40))
    assert_allclose(scaled.predict_proba(X), NaiveBayes().fit(X, y).predict_proba(X), rtol=1e-5)


def test_leaving_out_by_subtraction_equals_refitting():
    random = np.random.default_rng(0)
    data = rows(random.integers(0, 4, (60, 5)), random.integers(0, 3, 60))
    bins = Discretiser.fit(data, np.ones(5, bool))
    data = data._replace(X=bins.transform(data.X))
    learner, group = BayesLearner(bins, 3, 0.37, random.random(5)), np.arange(60) % 2
    right = [
        learner.fit(take(data, (group == group[row]) & (np.arange(60) != row))).predict(data.X)[row]
        == data.y[row]
        for row in range(60)
    ]
    assert learner.accuracy_left_out(data, group) == pytest.approx(np.mean(right))


def test_most_alike_ranks_by_matching_values():
    random = np.random.default_rng(0)
    slots, reference = (random.integers(0, 3, (size, 9)).astype(np.uint16) for size in (30, 70))
    matches = (slots[:, None] == reference).sum(axis=2)
    assert_array_equal(most_alike(slots, reference, 4), np.argsort(-matches, kind="stable")[:, :4])


def test_idnbc_lets_a_value_mean_different_things_in_different_clusters():
    X = [[site] * 4 + [flag] for site in "ab" for flag in "xy"]
    assert NaiveBayes().fit(X, XOR[1]).score(X, XOR[1]) == 0.5
    model = IDNBC(2, random_state=0).fit(X, XOR[1])
    assert len(model.centres_) == 2
    assert model.score(X, XOR[1]) == 1
    # Three of its four site columns match the second cluster, where x means class 1.
    assert model.predict([["a", "b", "b", "b", "x"]]) == 1


def test_boosting_shrinks_the_weights_of_correct_rows():
    # e = 1/4, so correct rows are multiplied by 1/3; the one mistake ends with half the total.
    weight = boost_weights(np.full(4, 0.25), np.array([True, True, True, False]), 0.25)
    assert_allclose(weight, [1 / 6, 1 / 6, 1 / 6, 1 / 2])


def test_two_rounds_of_boosting():
    # Round 1 answers 0 for a and 1 for b, and gets 3 of 12 wrong. Then a holds 3.33 against 2
    # and b 4 against 2.67, both for class 0, and round 2 is wrong by 4.67 of 12.
    X, y, copies = [["a"], ["a"], ["b"], ["b"]], [0, 1, 0, 1], [5, 1, 2, 4]
    model = BoostedNB(2, resample=False, alpha=1e-3).fit(X, y, copies)
    assert_allclose(model.errors_, [1 / 4, 7 / 18])
    votes = np.log([3, 11 / 7])
    assert_allclose(model.predict_proba([["a"], ["b"]]), [[1, 0], votes[::-1] / votes.sum()])
    model.set_params(vote="equal").fit(X, y, copies)
    assert_allclose(model.predict_proba([["b"]]), [[0.5, 0.5]])


@pytest.mark.parametrize("resample", [True, False])
def test_boosting_survives_a_learner_that_is_always_half_wrong(resample):
    model = BoostedNB(3, resample=resample, random_state=0).fit([["a"]] * 3, [0, 1, 2])
    assert model.votes_.tolist() == [1]
    assert model.predict_proba([["a"]]).sum() == 1


def test_boosting_stops_at_a_perfect_model():
    assert BoostedNB(random_state=0).fit([["a"], ["b"]] * 20, [0, 1] * 20).errors_.tolist() == [0]


def test_bagging_weighs_three_kinds_of_vote_by_their_accuracy():
    model = HybridBagging(1, n_neighbors=1, weigh_on="training", random_state=0)
    (committee,) = model.fit(*XOR, sample_weight=[50] * 4).committees_
    tree, bayes, neighbours = committee.accuracy
    assert tree == neighbours == 1
    assert bayes < 0.8
    # Where naive Bayes dissents, it has just its accuracy against the others' two votes.
    assert model.predict_proba(XOR[0]).max(axis=1).min() == pytest.approx(2 / (2 + bayes))


def test_bagging_out_of_bag_is_not_fooled_by_memorising():
    random = np.random.default_rng(0)
    X, y = random.choice(list("abcdef"), (400, 8)), random.integers(0, 2, 400)
    for rows_used, low, high in [("training", 0.99, 1), ("out-of-bag", 0.35, 0.65)]:
        model = HybridBagging(1, weigh_on=rows_used, random_state=0).fit(X, y)
        assert low <= model.committees_[0].accuracy[0] <= high


def test_bagging_follows_a_stream_that_changes_its_mind():
    X, model = [["a"], ["b"]] * 20, HybridBagging(1, max_committees=3, random_state=0)
    for _ in range(4):
        model.partial_fit(X, [0, 1] * 20)
    assert len(model.committees_) == 3
    assert model.partial_fit(X, [1, 0] * 20).predict(X[:2]).tolist() == [1, 0]


def test_bagging_learns_a_new_rare_class_after_being_saved(reloaded):
    X, y = pl.DataFrame({"service": ["http", "dns"] * 50}), ["web", "names"] * 50
    model = HybridBagging(1, random_state=0)
    for _ in range(5):
        model.partial_fit(X, y)
    model = reloaded(model)
    later = pl.concat([X, pl.DataFrame({"service": ["chat"] * 8})])
    model.partial_fit(later, y + ["bot"] * 8)
    assert model.predict(later[-10:-7]).tolist() == ["web", "names", "bot"]


def test_a_refused_batch_leaves_the_model_as_it_was():
    model = HybridBagging(1, random_state=0).fit([["a"], ["b"]] * 9, [0, 1] * 9)
    with pytest.raises(InputError, match="mixes text with numbers"):
        model.partial_fit([["c"]], ["new"])
    assert model.classes_.tolist() == [0, 1]
    assert model.encoding_.categories == {"x0": ["a", "b"]}


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (NaiveBayes(alpha=0), "alpha"),
        (NaiveBayes(cuts="equal"), "cuts"),
        (IDNBC(2.5), "n_clusters"),
        (BoostedNB(0), "n_rounds"),
        (HybridBagging(weigh_on="test"), "weigh_on"),
    ],
)
def test_a_bad_parameter_is_named(model, name):
    with pytest.raises(InputError, match=f"^{name}: must be"):
        model.fit(*XOR)


@pytest.mark.parametrize("y", [["a", None], pl.Series(["a", None]), np.array([1, None])])
def test_missing_labels_are_refused(y):
    with pytest.raises(InputError, match="labels are missing"):
        NaiveBayes().fit([[0], [1]], y)
