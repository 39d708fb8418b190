import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.svm import LinearSVC

from tocsin import InputError
from tocsin.evaluation import kdd
from tocsin.evaluation.metrics import Confusion, Curve, attack_scores, measure

# CIRAFID's Table 4, whose rows are predictions, and the columns for CIRAFID of its Table 8.
CLASSES = ("normal", "dos", "probe", "u2r", "r2l")
TABLE_4 = [
    [9216, 23, 82, 2, 15],
    [107, 7359, 61, 9, 106],
    [97, 73, 2270, 5, 1],
    [117, 0, 0, 47, 4],
    [173, 3, 9, 4, 2761],
]
TABLE_8 = {
    "detection_rate": ([94.91, 98.67, 93.72, 70.15, 95.63], 90.62),
    "precision": ([98.69, 96.30, 92.80, 27.97, 93.59], 81.87),
    "f1": ([96.77, 97.47, 93.26, 40.00, 94.60], 84.42),
}


def test_cirafids_table_8_follows_from_its_table_4():
    predicted, truth = (np.repeat(it.ravel(), np.ravel(TABLE_4)) for it in np.indices((5, 5)))
    names = np.array(CLASSES)
    confusion = Confusion.of(names[truth], names[predicted], "normal", CLASSES)
    assert 100 * confusion.accuracy == pytest.approx(96.05, abs=0.01)
    for figure, (classes, mean) in TABLE_8.items():
        assert list(100 * confusion.per_class()[figure]) == pytest.approx(classes, abs=0.01)
        assert 100 * confusion.macro(figure) == pytest.approx(mean, abs=0.01)
    assert 100 * confusion.summary()["false_alarm_rate"] == pytest.approx(5.09, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_figures_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth = random.choice(CLASSES, 500)
    predicted = np.where(random.random(500) < 0.6, truth, random.choice(CLASSES[:4], 500))
    attack, flagged = truth != "normal", predicted != "normal"
    score = (attack + random.normal(size=500)).round(1)  # with ties
    places = [[*map(kdd.CLASSES.index, it)] for it in (truth, predicted)]
    alarms, hits, _ = reference.roc_curve(attack, score, drop_intermediate=False)
    assert measure(truth, predicted, score, benign="normal", budget=0.1) == pytest.approx(
        {
            "accuracy": reference.accuracy_score(truth, predicted),
            "macro_f1": reference.f1_score(truth, predicted, average="macro"),
            "balanced_accuracy": reference.balanced_accuracy_score(truth, predicted),
            "binary_accuracy": reference.accuracy_score(attack, flagged),
            "detection_rate": flagged[attack].mean(),
            "false_alarm_rate": flagged[~attack].mean(),
            "miss_rate": 1 - flagged[attack].mean(),
            "precision": reference.precision_score(attack, flagged),
            "f1": reference.f1_score(attack, flagged),
            "auc": reference.roc_auc_score(attack, score),
            "detection_at_budget": hits[alarms <= 0.1].max(),
            "kdd_cost": np.mean(kdd.COST[places[0], places[1]]),
        }
    )


def test_what_the_rows_cannot_give_is_nan():
    found = measure(["ok"] * 4, ["ok", "ok", "ok", "worm"], [0, 0, 0, 1], benign="ok")
    assert found["false_alarm_rate"] == 0.25
    assert np.isnan([found[it] for it in ("detection_rate", "auc", "kdd_cost")]).all()
    assert np.isnan(Curve.of([True, True], [0.1, 0.2]).detection_at(0.01))


def test_tied_scores_cannot_be_split_to_meet_a_budget():
    assert Curve.of([False] * 50 + [True] * 50, np.ones(100)).detection_at(0.5) == 0


def test_confusions_with_different_classes_add_up():
    total = Confusion.of([0, 1], [0, 0], 0)
    total += Confusion.of([2, 0], [2, 2], 0)
    assert total.classes == ("0", "1", "2")
    assert total.counts.tolist() == [[1, 0, 1], [1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    "labels", [("benign", "worm"), ("normal", "dos"), ("normal", "dos", "r2l")]
)
def test_margins_rank_attacks_first_whichever_class_sorts_first(labels):
    kind = np.arange(60) % len(labels)
    X = np.eye(3)[kind]
    score = attack_scores(LinearSVC().fit(X, np.array(labels)[kind]), X, labels[0])
    assert Curve.of(kind > 0, score).auc == 1


def test_unequal_lengths_are_refused():
    with pytest.raises(InputError, match="every row"):
        Confusion.of(["a", "b"], ["a"], "a")
