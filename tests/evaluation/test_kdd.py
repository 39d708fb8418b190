import gzip
from collections import Counter

import pytest

from tocsin.errors import InputError
from tocsin.evaluation import kdd
from tocsin.evaluation.metrics import Confusion


def cost(truth, predicted):
    return Confusion.of(truth, predicted, "normal").kdd_cost


def test_a_missed_intrusion_costs_more_than_a_false_alarm():
    assert cost(["guess_passwd.", "smurf"], ["normal", "dos"]) == 2
    assert cost(["normal", "smurf"], ["r2l", "dos"]) == 1


def test_a_foreign_label_is_refused_by_name():
    with pytest.raises(InputError, match="heartbleed"):
        kdd.to_families(["normal", "heartbleed"])


def test_class_totals_are_the_contests(data):
    with gzip.open(data / "tables/kdd99/corrected.gz", "rt") as lines:
        labels = [line.strip().rpartition(",")[2] for line in lines]
    totals = Counter(kdd.to_families(labels))
    assert [totals[name] for name in kdd.CLASSES] == [60_593, 4_166, 229_853, 228, 16_189]
