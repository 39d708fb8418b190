"""The papers' classifiers by their method names: saving, awkward tables, and real data."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from tocsin import InputError, learn, read_table
from tocsin.evaluation.kdd import to_families

OWN = "nb id3 c45 acdt nbdtaid nbtree idnbc boosted-nb bagging pca-lda-bayes cirafid rafid".split()  # noqa: SIM905
BASELINES = ["knn", "svm", "mlp", "forest"]


def quick(name):
    model = learn.make_method(name, random_state=0)
    return model.set_params(n_trees=3) if name.endswith("rafid") else model


def table(rows=300):
    random = np.random.default_rng(0)
    size, service = random.normal(size=rows), random.choice(["dns", "http", "ssh"], rows)
    X = pl.DataFrame({"size": np.where(random.random(rows) < 0.05, np.nan, size), "kind": service})
    return X, np.where(service == "ssh", "shell", np.where(size > 0, "large", "small"))


@pytest.mark.parametrize("name", BASELINES)
def test_baselines_take_text_and_gaps_and_survive_saving(name, reloaded):
    X, y = table()
    model = quick(name).fit(X, y)
    assert model.score(X, y) > 0.9
    loaded = reloaded(model)
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-5)
    assert learn.keeps_training_rows(model) == (name in ("knn", "svm"))


def test_a_baseline_over_its_limit_keeps_the_rare_class():
    X, y = np.arange(500.0)[:, None], np.arange(500) < 7
    model = learn.TableClassifier("knn", max_rows=50, random_state=0).fit(X, y)
    assert model.n_rows_used_ == 50
    assert model.predict(X[:5]).all()


def test_any_classifier_can_be_wrapped():
    given = LogisticRegression()
    assert learn.TableClassifier(given).fit(*table()).score(*table()) > 0.9
    assert not hasattr(given, "coef_")


def test_the_seed_reaches_a_classifier_inside_a_pipeline():
    (X, y), pipeline = table(), make_pipeline(ExtraTreesClassifier(3, max_depth=3))
    first, second = (learn.TableClassifier(pipeline, random_state=0).fit(X, y) for _ in range(2))
    assert_allclose(first.predict_proba(X), second.predict_proba(X))


AWKWARD = {
    "empty columns": {"a": [None] * 6, "b": pl.Series([None] * 6, dtype=pl.String)},
    "only empty text": {"b": pl.Series([None] * 6, dtype=pl.String)},
    "constant": {"a": [1] * 6, "b": ["x"] * 6},
    "extremes": {"a": [-3e38, 3e38, 1e-44, -0.0, 1e300, np.inf], "b": [True, False, None] * 2},
    "neighbouring floats": {"a": [1.0, float(np.nextafter(np.float32(1), np.float32(2)))] * 3},
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", [*OWN, "knn"])
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_tables_give_probabilities(name, case):
    X = pl.DataFrame(AWKWARD[case])
    X = pl.concat([X] * 10)
    proba = quick(name).fit(X, [0, 1] * 30).predict_proba(X)
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("name", ["nbtree", "idnbc", "bagging", "pca-lda-bayes", "cirafid"])
def test_damaged_indices_raise_and_never_reach_a_kernel(name):
    X, y = table()
    state, arrays = learn.to_state(quick(name).fit(X, y))
    refused = 0
    for key, array in arrays.items():
        damages = [array[..., :-1], array[:-1]]
        if array.dtype.kind == "i":
            damages += [array + 2**30, array - 2**30]
        for damaged in damages:
            try:
                proba = learn.from_state(state, arrays | {key: damaged}).predict_proba(X)
            except (InputError, IndexError, ValueError):
                refused += 1
            else:
                assert proba.shape == (len(X), 3)
    assert refused > len(arrays)


def test_c45_agrees_with_wekas_j48_and_the_nbtree_reaches_eighty_percent(data):
    train = read_table(data / "tables/nsl-kdd/KDDTrain+_20Percent.arff.gz")
    test = read_table(data / "tables/nsl-kdd/KDDTest+.arff.gz")
    assert learn.C45().fit(*train).score(*test) == pytest.approx(0.8105, abs=0.005)
    assert learn.AdaptiveNBTree().fit(*train).score(*test) >= 0.8


def test_the_hybrids_beat_naive_bayes_on_nsl_kdd(data):
    X, labels = read_table(data / "tables/nsl-kdd/KDDTrain+_20Percent.txt.gz")
    y = to_families(labels)
    X, X_rest, y, y_rest = train_test_split(X, y, train_size=0.6, stratify=y, random_state=0)
    score = {name: quick(name).fit(X, y).score(X_rest, y_rest) for name in OWN[:9]}
    assert min(score[name] for name in ("nbdtaid", "acdt", "nbtree", "bagging")) >= 0.99
    assert min(score["idnbc"], score["boosted-nb"]) > score["nb"] + 0.01
