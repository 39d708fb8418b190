"""ID3, C4.5, attribute weighting and the trees with naive Bayes leaves, worked by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tocsin.kernels.thresholds import best_thresholds
from tocsin.learn import ACDT, C45, ID3, NBDTAID, AdaptiveNBTree, AttributeWeighter, NaiveBayes
from tocsin.learn._discretiser import information
from tocsin.learn._splits import pessimistic_errors
from tocsin.learn._tree import Reach

# Quinlan's weather table, whose gains and tree are in every textbook.
WEATHER = pl.DataFrame(
    {
        "outlook": [{"s": "sun", "c": "cloud", "r": "rain"}[day] for day in "sscrrrcssrsccr"],
        "temperature": list("hhhmcccmcmmmhm"),
        "humidity": [{"h": "high", "n": "normal"}[day] for day in "hhhhnnnhnnnhnh"],
        "windy": [{"0": "no", "1": "yes"}[day] for day in "01000110001101"],
    }
)
PLAY = [{"n": "stay", "y": "play"}[day] for day in "nnyyynynyyyyyn"]
WEATHER_RULES = {
    "if outlook = cloud then play (4 of 4 rows)",
    "if outlook = rain and windy = no then play (3 of 3 rows)",
    "if outlook = rain and windy = yes then stay (2 of 2 rows)",
    "if outlook = sun and humidity = high then stay (3 of 3 rows)",
    "if outlook = sun and humidity = normal then play (2 of 2 rows)",
}
XOR = [["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"]], [0, 1, 1, 0]


@pytest.mark.parametrize("model", [ID3(), C45()], ids=repr)
def test_the_weather_tree(model):
    assert set(model.fit(WEATHER, PLAY).rules().splitlines()) == WEATHER_RULES
    assert model.rules(limit=1) == "if outlook = cloud then play (4 of 4 rows)"


def test_the_weather_gains():
    # So much smoothing leaves every row the same posterior, and so the same weight.
    gains = ACDT(alpha=1e6).fit(WEATHER, PLAY).gains_
    assert_allclose(gains, [0.247, 0.029, 0.152, 0.048], atol=1e-3)


def test_a_missing_value_goes_down_every_branch_and_an_unseen_one_stops():
    model = C45().fit(WEATHER, PLAY)
    days = [[None, "h", "high", "no"], ["snow", "h", "high", "no"], ["sun", "h", "damp", "no"]]
    # Cloud (4 days) and calm rain (5) say play; humid sun (5) says stay.
    assert_allclose(model.predict_proba(days)[:, 0], [9 / 14, 9 / 14, 2 / 5])
    assert model.predict_proba([[None, "h", "high", "yes"]])[0, 0] == pytest.approx(4 / 14)


def test_a_training_row_without_a_value_is_shared_out():
    X = [["a"]] * 6 + [["b"]] * 2 + [[None]]
    tree = C45(confidence=None).fit(X, [0] * 6 + [1] * 3).tree_
    assert_allclose(tree.counts, [[6, 3], [6, 0.75], [0, 2.25]])


def test_gain_ratio_resists_a_column_of_many_values():
    y = np.arange(16) // 8
    X = pl.DataFrame({"pair": (np.arange(16) // 2).astype(str), "half": y.astype(str)})
    assert ID3().fit(X, y).rules().startswith("if pair")
    assert C45().fit(X, y).rules().startswith("if half")


def test_pruning_follows_quinlans_example():
    # Leaves of 6, 9 and 1 rows expect 6 x 0.206 + 9 x 0.143 + 0.75 errors; one leaf expects fewer.
    leaves = [pessimistic_errors(np.array([size, 0]), 0.25) for size in (6, 9, 1)]
    assert sum(leaves) == pytest.approx(3.273, abs=0.002)
    X, y = [["n"]] * 6 + [["y"]] * 9 + [["u"]], [0] * 15 + [1]
    assert len(C45(confidence=None).fit(X, y).rules().splitlines()) == 3
    assert C45().fit(X, y).rules() == "always 0 (15 of 16 rows)"


def test_a_tied_leaf_sides_with_its_parent_whatever_the_names():
    X = [["a"]] * 5 + [["b"]] * 2
    for usual, other in ["xy", "yx"]:
        assert ID3().fit(X, [usual] * 6 + [other]).predict([["b"]]) == usual


def test_thresholds_equal_a_plain_search():
    random = np.random.default_rng(0)
    X = random.integers(-5, 6, (80, 6)).astype(np.float32) * random.choice([-1, 1], (80, 6))
    X[random.random(X.shape) < 0.1] = np.nan
    y, weight = random.integers(0, 3, 80), random.random(80)
    found = best_thresholds(X, y, weight, min_side=4)
    for column, values in enumerate(X.T):
        gains = {}
        for cut in np.arange(-4.5, 5):
            sides = [np.bincount(y[at], weight[at], 3) for at in (values <= cut, values > cut)]
            if min(map(sum, sides)) >= 4:
                gains[cut] = information(sum(sides)) - sum(map(information, sides))
        assert found.gain[column] == pytest.approx(max(gains.values()) / weight.sum())
        assert found.cut[column] == max(gains, key=gains.get)


@pytest.mark.parametrize("model", [ID3(cuts="boundary"), C45(confidence=None)], ids=repr)
def test_the_flat_scorer_agrees_with_walking_the_tree(model):
    random = np.random.default_rng(0)

    def table(size, n_words):
        words = random.integers(0, n_words, (size, 2))
        frame = pl.DataFrame(random.integers(0, 9, (size, 2)) / 10, schema=["a", "b"])
        return frame.with_columns(c=words[:, 0].astype(str), d=words[:, 1].astype(str))

    X = table(300, 7)
    y = (X["a"] * 10 + X["c"].cast(int)).cast(int) % 3
    tree = model.fit(X, y).tree_
    new = model.encoding_.transform(table(300, 9))
    new[random.random(new.shape) < 0.1] = np.nan
    walked = np.zeros((300, 3))
    for node, _, stopped in tree.descend(new, Reach.root(np.ones(300))):
        walked[stopped.rows] += stopped.weight[:, None] * tree.shares(np.array([node]))
    assert tree.depth.max() > 1
    assert_allclose(tree.predict_proba(new), walked / walked.sum(axis=1, keepdims=True))


def test_rules_join_the_tests_of_one_column():
    X = np.repeat([1.5, 20, 300], 10)[:, None]
    assert C45().fit(X, np.repeat(["a", "b", "a"], 10)).rules().splitlines() == [
        "if x0 <= 1.5 then a (10 of 10 rows)",
        "if 1.5 < x0 <= 20 then b (10 of 10 rows)",
        "if x0 > 20 then a (10 of 10 rows)",
    ]


def test_rules_cannot_drive_a_terminal():
    X = pl.DataFrame({"user\n": ["\x1b[2J", "root"]})
    rules = ID3().fit(X, ["\x07", "b"]).rules()
    assert rules.splitlines()[0] == r"if 'user\n' = '\x1b[2J' then '\x07' (1 of 1 rows)"


def test_acdt_weighs_rows_by_their_highest_posterior():
    # With next to no smoothing, P(0 | a) = 3/4 and P(1 | b) = 1.
    model = ACDT(alpha=1e-9).fit([["a"]] * 4 + [["b"]] * 2, [0, 0, 0, 1, 1, 1])
    assert_allclose(model.tree_.counts[1:], [[3 * 0.75, 0.75], [0, 2]], atol=1e-6)
    model.set_params(relabel=True).fit([["a"]] * 4 + [["b"]] * 2, [0, 0, 0, 1, 1, 1])
    assert_allclose(model.tree_.counts[1:], [[4 * 0.75, 0], [0, 2]], atol=1e-6)


def test_attribute_weights_are_one_over_the_root_of_the_least_depth():
    weighter = AttributeWeighter(alpha=1e6).fit(WEATHER, PLAY)
    assert_allclose(weighter.weights_, [1, 0, 2**-0.5, 2**-0.5])
    assert weighter.transform(WEATHER).equals(WEATHER.drop("temperature"))
    assert weighter.get_feature_names_out().tolist() == ["outlook", "humidity", "windy"]
    # Humidity and wind weigh the same, and humidity has the higher gain.
    weighter.set_params(n_attributes=2)
    reordered = pd.DataFrame(WEATHER[:, ::-1].to_dict(as_series=False))
    assert weighter.transform(reordered).columns.tolist() == ["outlook", "humidity"]


def test_nbdtaid_splits_only_where_naive_bayes_errs():
    X = [["a", "x"], ["a", "y"], ["b", "x"], ["b", "y"], ["b", "z"]]
    assert NBDTAID().fit(X, [0, 0, 1, 1, 1]).rules() == "always naive Bayes, mostly 1 (3 of 5 rows)"
    model = NBDTAID().fit(*XOR)
    assert model.tree_.depth.max() == 1
    assert model.score(*XOR) == 1


def test_nbdtaid_keeps_one_of_each_row_with_its_commonest_class():
    model = NBDTAID().fit([["a"]] * 100 + [["b"]], [1] * 40 + [0] * 60 + [1])
    assert_array_equal(model.tree_.counts[0], [1, 1])
    assert model.predict([["a"]]) == 0


def test_relabelling_erases_a_rare_class():
    X = [[first, second] for first in "abc" for second in "xyz"]
    y = [1] + [0] * 8
    assert NBDTAID(alpha=2).fit(X, y).predict(X[:1]) == 1
    assert NBDTAID(alpha=2, relabel=True).fit(X, y).predict(X[:1]) == 0


def test_nbtree_leaves_raise_likelihoods_to_the_attribute_weights():
    # Fourteen rows are too few to split, so this is eq. (14) on posterior-weighted rows.
    model = AdaptiveNBTree(alpha=1).fit(WEATHER, PLAY)
    assert_allclose(model.attribute_weights_, [1, 0, 2**-0.5, 2**-0.5])
    weight = NaiveBayes(alpha=1).fit(WEATHER, PLAY).predict_proba(WEATHER).max(axis=1)
    joint = []
    for mine in (np.array(PLAY) == "play", np.array(PLAY) == "stay"):
        joint.append(weight[mine].sum())
        for column, exponent in zip(WEATHER, model.attribute_weights_, strict=True):
            matching = weight[mine & (column == column[0]).to_numpy()].sum()
            joint[-1] *= ((matching + 1) / (weight[mine].sum() + column.n_unique())) ** exponent
    assert_allclose(model.predict_proba(WEATHER[0])[0], joint / np.sum(joint), rtol=1e-5)


def test_nbtree_needs_thirty_rows_and_a_real_improvement():
    X, y = XOR
    # Every posterior is 1/2, so 14 copies weigh 28 and 16 copies 32.
    assert AdaptiveNBTree().fit(X * 14, y * 14).tree_.depth.max() == 0
    assert AdaptiveNBTree().fit(X * 16, y * 16).tree_.depth.max() == 1
    assert AdaptiveNBTree(min_improvement=1).fit(X * 16, y * 16).tree_.depth.max() == 0


def test_nbtree_splits_numbers_at_one_threshold():
    # The flag means the opposite above 20. Size has more than two bins, but a test has two sides.
    X = pl.DataFrame({"size": np.repeat([10, 20, 30, 40], 2), "flag": [0, 1] * 4})
    y, copies = [0, 1, 0, 1, 1, 0, 1, 0], [900, 900, 900, 900, 300, 20, 300, 100]
    model = AdaptiveNBTree().fit(X, y, copies)
    assert len(model.discretiser_.cuts(0)) > 1
    assert len(model.tree_.children(0)) == 2
    assert model.score(X, y) == 1


def test_nbtree_looks_past_a_split_that_is_useless_alone():
    # The class is the parity of three bits, and odd rows are commoner where the first is set.
    # That gives it some gain, though too little for naive Bayes below it to get more right.
    X = np.array([[a, b, c] for a in (0, 1) for b in (0, 1) for c in (0, 1)])
    y = X.sum(axis=1) % 2
    table = pl.DataFrame({"a": X[:, 0], "b": X[:, 1].astype(str), "c": X[:, 2].astype(str)})
    copies = np.where(y == X[:, 0], 600, 200)
    assert AdaptiveNBTree(look_ahead=False).fit(table, y, copies).score(table, y) == 0.5
    assert AdaptiveNBTree().fit(table, y, copies).score(table, y) == 1
