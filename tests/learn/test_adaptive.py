import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

from tocsin.errors import InputError, InputWarning
from tocsin.kernels.detector import Detector
from tocsin.learn import AdaptiveDetector

# Typical bytes, packets and seconds, and the service.
KINDS = {
    "web": (5_000, 20, 2, "http"),
    "dns": (90, 2, 0.05, "dns"),
    "scan": (40, 1, 0.001, "none"),
    "flood": (600, 600, 30, "none"),
    "backup": (4e9, 3e6, 3_000, "rsync"),
    "tunnel": (300, 40, 9_000, "irc"),
    "upload": (9e6, 8, 0.2, "ftp"),
}


def rows(kind, n=100, seed=1):
    *sizes, service = KINDS[kind]
    numbers = sizes * np.random.default_rng(seed).lognormal(0, 0.15, (n, 3))
    frame = pl.DataFrame(numbers, ["bytes", "packets", "seconds"], orient="row")
    return frame.with_columns(service=pl.lit(service))


def mixture(seed=1, **counts):
    X = pl.concat([rows(kind, n, seed) for kind, n in counts.items()])
    return X, np.repeat(list(counts), list(counts.values()))


def training():
    X, kinds = mixture(0, web=600, dns=600, scan=150, flood=60)
    return X, np.where(np.isin(kinds, ["web", "dns"]), "normal", kinds)


def flagged(model, X, **options):
    return model.assess(X, **options)["attack"].mean()


@pytest.fixture(scope="module")
def base():
    return AdaptiveDetector().fit(*training()).detector_


@pytest.fixture
def model(base):
    return AdaptiveDetector.from_detector(base)


def test_known_attacks_are_named_and_new_ones_are_unknown(model):
    known, new = model.assess(rows("flood")), model.assess(rows("tunnel"))
    assert set(known["family"]) == {"flood"}
    assert not known["unknown"].any()
    assert new["attack"].all()
    assert model.assess(rows("web").with_columns(seconds=9e4))["unknown"].all()


@pytest.mark.parametrize("rate", [0.02, 0.1])
def test_false_alarms_keep_to_the_budget(rate):
    model = AdaptiveDetector(false_alarm_rate=rate).fit(*training())
    assert rate / 4 < flagged(model, mixture(web=2000, dns=2000)[0]) < rate * 2


def test_one_wild_value_is_enough_even_with_few_training_rows():
    X = np.random.default_rng(0).normal(20, 1, (300, 2))
    model = AdaptiveDetector().fit(X[:200], ["benign"] * 200)
    assert model.classes_.tolist() == ["attack", "benign"]
    assert flagged(model, X[200:]) < 0.06
    assert flagged(model, X[200:] + np.array([9, 0])) == 1


def test_predict_probabilities_and_assess_agree_before_and_after_verdicts(model):
    X, _ = mixture(web=4000, scan=4000, tunnel=4000, backup=5000)  # more than one chunk
    for _ in range(2):
        predicted, assessed = model.predict(X), model.assess(X)
        assert (predicted == model.classes_[model.predict_proba(X).argmax(axis=1)]).all()
        assert predicted.tolist() == assessed["family"].to_list()
        assert ((predicted != "normal") == assessed["attack"].to_numpy()).all()
        assert assessed[-50:].equals(model.assess(X[-50:]))
        model.teach(X[[8000, 16000]], ["c2", "benign"])


@pytest.mark.parametrize(("benign", "attack"), [("BENIGN", "dos"), ("Normal", "dos"), (0, 3)])
def test_the_benign_label_is_guessed(benign, attack):
    X, _ = mixture(web=20, scan=40)
    assert AdaptiveDetector().fit(X, [benign] * 20 + [attack] * 40).benign_label_ == benign


def test_it_says_when_it_cannot_guess():
    with pytest.warns(InputWarning, match="cannot tell which label is benign"):
        AdaptiveDetector().fit(*mixture(web=40, scan=20))


@pytest.mark.parametrize(
    ("name", "value"),
    [("benign_label", "clean"), ("false_alarm_rate", 0), ("context_columns", ["peers"])],
)
def test_bad_settings_are_refused_by_name(name, value):
    with pytest.raises(InputError, match=f"^{name}: "):
        AdaptiveDetector(**{name: value}).fit(*training())


def test_the_model_holds_no_training_row(base):
    X = base.encoding.transform(training()[0])
    for stored in (base.base.prototypes, base.base.profile.typical):
        assert not np.isclose(stored[:, None], X, rtol=1e-4).all(axis=2).any()


def test_sensitivity_shifts_scores_and_muting_leaves_alarms_to_verdicts(model):
    web, scan, muted = rows("web", 500), rows("scan"), np.ones(100, bool)
    assert flagged(model, web, sensitivity=2) > flagged(model, web) + 0.05
    assert flagged(model, scan, muted=muted, sensitivity=9) == 0
    model.teach(scan[:2], ["scan", "scan"])
    assert model.assess(scan, muted=muted)["taught"].mean() > 0.9
    assert flagged(model, rows("flood"), muted=muted) == 0


def test_an_explanation_names_the_odd_column(model):
    [[first, *_]] = model.explain(rows("web", 1).with_columns(seconds=5000.0))
    assert (first.column, first.value) == ("seconds", 5000)
    assert 1 < first.typical < 4


def test_a_benign_verdict_sticks_but_does_not_blind(model):
    model.teach(rows("backup", 1), ["benign"])
    after = model.assess(rows("backup", seed=2))
    assert not after["attack"].any()
    assert after["taught"].all()
    for kind in ("scan", "flood", "tunnel", "upload"):
        assert flagged(model, rows(kind)) == 1


def test_attack_verdicts_alone_leave_benign_rows_alone(model):
    model.teach(rows("tunnel", 3), ["c2"] * 3)
    assert model.classes_.tolist() == ["c2", "flood", "normal", "scan"]
    assert set(model.predict(rows("tunnel", seed=2))) == {"c2"}
    assert flagged(model, mixture(web=500, dns=500)[0]) < 0.03


def test_a_bare_attack_verdict_makes_no_family(model):
    row = rows("web", 1)
    assert model.teach(row, ["attack"]).predict(row)[0] in ("flood", "scan")
    assert model.classes_.tolist() == ["flood", "normal", "scan"]


def test_a_wrong_verdict_stays_local(model):
    model.teach(rows("scan", 10), ["benign"] + ["scan"] * 9)
    assert flagged(model, rows("scan", 300, seed=2)) > 0.7


def test_several_lessons_equal_one_in_any_order(base, model):
    X, kinds = mixture(tunnel=3, web=3, backup=3, upload=3)
    verdicts = np.array([{"tunnel": "c2", "upload": "attack"}.get(k, k) for k in kinds])
    verdicts[3:6] = "benign"
    once = AdaptiveDetector.from_detector(base).teach(X[::-1], verdicts[::-1])
    for start in range(0, 12, 2):
        model.teach(X[start : start + 2], verdicts[start : start + 2])
    (state, arrays), (state_once, arrays_once) = (m.detector_.to_state() for m in (model, once))
    assert state == state_once
    np.testing.assert_equal(arrays, arrays_once)
    assert base.layer is None


@pytest.mark.parametrize("verdicts", [["scan"], ["scan", None], ["scan", 7], ["scan", ""]])
def test_bad_verdicts_are_refused_and_change_nothing(base, model, verdicts):
    with pytest.raises(InputError, match=r"^verdicts: "):
        model.teach(rows("scan", 2), verdicts)
    assert model.detector_ is base


def test_context_columns_count_only_after_verdicts():
    X, y = training()
    model = AdaptiveDetector(context_columns=["peers"]).fit(X.with_columns(peers=3.0), y)
    quiet, busy = (rows("web").with_columns(peers=peers) for peers in (3.0, 900.0))
    assert model.assess(quiet).equals(model.assess(busy))
    model.teach(pl.concat([quiet[:3], busy[:3]]), ["benign"] * 3 + ["scan"] * 3)
    assert flagged(model, quiet) < 0.1 < 0.9 < flagged(model, busy)


def test_questions_reach_rare_groups_and_both_confident_sides(model):
    X, kinds = mixture(web=3000, dns=3000, scan=1000, tunnel=8, backup=8)
    asked = model.questions(X, 10)
    assert {"tunnel", "backup", "scan"} <= set(kinds[asked.position])
    assert {"confident attack", "confident benign"} <= set(asked.reason)
    followers = np.flatnonzero(asked.of_row >= 0)
    assert (kinds[followers] == kinds[asked.position[asked.of_row[followers]]]).mean() > 0.99
    assert asked.similar.tolist() == np.bincount(asked.of_row[followers]).tolist()


def test_the_best_question_comes_first_though_no_row_is_a_confident_attack(model):
    X, _ = mixture(web=500, dns=500)
    X = X.filter(model.assess(X)["score"] < 0.8)
    disputed = np.arange(len(X)) == model.assess(X)["score"].arg_max()
    asked = model.questions(X, 10, flagged=disputed, weight=1 + 999 * disputed)
    assert disputed[asked.position[0]]
    assert asked.reason[-1] == "confident benign"


def test_no_row_is_asked_twice(model):
    X, kinds = mixture(web=12, tunnel=13)
    X, kinds = pl.concat([X, X]), np.tile(kinds, 2)
    asked = []
    while len(batch := model.query(X, 10)):
        asked += (batch % 25).tolist()
        model.teach(X[batch], np.where(kinds[batch] == "web", "benign", "c2"))
    assert sorted(asked) == list(range(25))


def test_weights_and_other_alerts_steer_questions(model):
    X, _ = mixture(web=500, dns=500)
    marked = np.arange(1000) == model.assess(X)["score"].arg_min()
    assert not marked[model.query(X, 10)].any()
    assert marked[model.query(X, 10, flagged=marked, weight=1 + 9 * marked)].any()
    assert model.questions(X, 3, weight=7.0 * marked).similar.tolist() == [7]


def test_a_saved_detector_scores_and_asks_without_scikit_learn(model, tmp_path):
    X, _ = mixture(web=20, tunnel=20, scan=20)
    state, arrays = model.teach(X[20:22], ["c2", "c2"]).detector_.to_state()
    (tmp_path / "state").write_text(json.dumps(state))
    safetensors.numpy.save_file(arrays, tmp_path / "arrays")
    X.write_parquet(tmp_path / "rows")
    script = """
import json, sys, polars, safetensors.numpy
from tocsin.kernels.detector import Detector
detector = Detector.from_state(json.load(open("state")), safetensors.numpy.load_file("arrays"))
X = polars.read_parquet("rows")
detector.explain(X)
found = detector.assess(X)["score"].to_list(), detector.questions(X).position.tolist()
print(json.dumps([*found, "sklearn" in sys.modules]))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    expected = [model.assess(X)["score"].to_list(), model.query(X).tolist(), False]
    assert json.loads(printed) == expected


def test_a_damaged_state_is_refused_or_harmless(model):
    X, _ = mixture(web=5, tunnel=5)
    state, arrays = model.teach(X[4:6], ["benign", "c2"]).detector_.to_state()
    for name, array in arrays.items():
        with pytest.raises(InputError, match=f"{name} is missing"):
            Detector.from_state(state, {key: arrays[key] for key in arrays if key != name})
        for damaged in (
            array[:-1],
            np.full_like(array, 127),
            array.astype(np.float64),
            array[None],
        ):
            try:
                detector = Detector.from_state(state, arrays | {name: damaged})
            except InputError:
                continue
            assert detector.assess(X)["score"].is_between(0, 1).all()


def test_no_rows_give_no_answers(base):
    empty = rows("web")[:0]
    assert base.assess(empty).schema == base.assess(rows("web")).schema
    assert len(base.questions(empty).position) == 0


def test_a_few_benign_lookalikes_do_not_hide_a_known_attack():
    rng = np.random.default_rng(0)
    benign = rng.integers(0, 100, (6000, 6)).astype(float)
    attacks = np.full((3000, 6), 50.0) + rng.normal(0, 0.01, (3000, 6))
    benign[:40] = attacks[:40] + rng.normal(0, 0.01, (40, 6))
    X, y = np.vstack([benign, attacks[:2000]]), ["normal"] * 6000 + ["dos"] * 2000
    model = AdaptiveDetector().fit(X, y)
    assert (model.predict(attacks[2000:]) == "dos").mean() > 0.95
    assert (model.predict(rng.integers(0, 100, (2000, 6))) == "dos").mean() < 0.025
