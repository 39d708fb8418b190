import numpy as np
import polars as pl
import pytest

from tocsin.evaluation.papers import Verdict, _zhao
from tocsin.evaluation.papers._cirafid_tables import CIC_CLASSES, KDD_CLASSES, printed_confusion
from tocsin.evaluation.papers._claims import Gain, printed
from tocsin.evaluation.papers._trials import rates


def test_a_gain_must_stand_out_from_its_noise():
    # Differences of 1, 2 and 3 have a standard error of 0.577, and t for 2 degrees is 4.303.
    assert Gain.of([11, 22, 33], [10, 20, 30]) == pytest.approx((2, 2.484), abs=0.001)
    assert not Gain.of([11, 22, 33], [10, 20, 30]).is_clear
    assert Gain.of([13, 24, 35], [10, 20, 30]).is_clear
    assert not Gain.of([10, 20, 30], [10, 20, 30]).is_clear


@pytest.mark.parametrize(("matrix", "table", "classes"), [(4, 8, KDD_CLASSES), (5, 9, CIC_CLASSES)])
def test_cirafids_printed_rates_follow_from_its_printed_matrices(matrix, table, classes):
    confusion = printed_confusion(matrix, classes)
    found = [rates(confusion, it, classes) for it in ("detection_rate", "precision", "f1")]
    given = list(printed("cirafid")[f"table-{table}"]["CIRAFID"].values())[:-1]
    np.testing.assert_allclose(np.transpose(found), given, atol=0.011)


@pytest.mark.parametrize(
    ("cehtl", "in_order", "verdict"),
    [
        ([75, 69, 88], [50, 50, 50], Verdict.HOLDS),
        ([75, 60, 88], [99, 99, 99], Verdict.LEAKY),
        ([75, 60, 88], [99, 99, 60], Verdict.FAILS),
    ],
)
def test_zhao_is_not_credited_with_our_matching(cehtl, in_order, verdict):
    accuracies = {
        _zhao.NO_TRANSFER: [55, 55, 55],
        "HeTL": [50, 50, 50],
        "CeHTL": cehtl,
        _zhao.CONTRAST: [99, 99, 99],
        _zhao.SORTED: in_order,
    }
    outcomes = pl.DataFrame(
        {"method": method, "task": task, "accuracy": accuracy, "k": 1, "beta": 1}
        for method, its in accuracies.items()
        for task, accuracy in enumerate(its)
    )
    assert _zhao._transfer_helps(outcomes, outcomes).verdict == verdict
