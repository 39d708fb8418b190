"""Each step of PCA-LDA-BC, against scikit-learn or by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import BernoulliNB
from sklearn.preprocessing import scale

from tocsin.learn import PCALDABayes

X, y = load_wine(return_X_y=True)


def fitted(**settings):
    return PCALDABayes(scaling="standard", **settings).fit(X, y)


def test_the_first_three_components_are_weighted_down():
    model, pca = fitted(n_components=5, lda=False, leading_weight=0.25), PCA(5).fit(scale(X))
    assert_allclose(model.contribution_rates_[:5], pca.explained_variance_ratio_, rtol=1e-5)
    assert_allclose(
        np.abs(pca.components_ @ model.projection_), np.diag([0.25] * 3 + [1] * 2), atol=1e-5
    )


def test_the_discriminants_are_fishers_and_number_classes_less_one():
    model, lda = fitted(shrinkage=0), LinearDiscriminantAnalysis().fit(X, y)
    assert model.projection_.shape == (13, 2)
    assert_allclose(model.discriminant_rates_, lda.explained_variance_ratio_, rtol=1e-5)
    for ours, theirs in zip((scale(X) @ model.projection_).T, lda.transform(X).T, strict=True):
        assert abs(np.corrcoef(ours, theirs)[0, 1]) == pytest.approx(1)


def test_down_weighting_takes_effect_only_through_the_ridge():
    def change(**settings):
        plain, lowered = (fitted(leading_weight=w, **settings) for w in (1, 0.5))
        return np.abs(plain.predict_proba(X) - lowered.predict_proba(X)).max()

    assert change(shrinkage=0) < 1e-5
    assert change() > 1e-3


def test_an_exponent_is_the_mean_of_correlation_and_tie():
    # Above the threshold lie three rows of class 1 and one of class 0; below, four of class 0.
    values, labels = np.array([[0.0]] * 4 + [[1.0]] * 4), [0] * 5 + [1] * 3
    model = PCALDABayes(bayes="bernoulli", scaling="standard").fit(values, labels)
    correlation = np.corrcoef(values[:, 0], labels)[0, 1]
    assert_allclose(model.correlations_, [correlation], rtol=1e-5)
    exponent = (correlation + 3 / 4) / 2
    joint = np.array([5 / 8 * (2 / 7) ** exponent, 3 / 8 * (4 / 5) ** exponent])
    assert_allclose(model.predict_proba([[1.0]])[0], joint / joint.sum(), rtol=1e-5)


def test_with_every_step_off_it_is_plain_naive_bayes():
    model = fitted(pca=False, lda=False, weighted=False, bayes="bernoulli", threshold=0.0)
    plain = BernoulliNB().fit(scale(X), y)
    assert_allclose(model.predict_proba(X), plain.predict_proba(scale(X)), atol=1e-5)


def test_a_missing_value_is_estimated_from_the_rest_of_its_row():
    random = np.random.default_rng(0)
    labels = np.arange(400) % 2
    signal = 4 * labels + random.normal(size=400)
    # The second column is a noisy copy, to which LDA gives little weight while the first is there.
    rows = np.column_stack([signal, signal + random.normal(0, 1, 400)])
    holed = rows * [np.nan, 1]
    belief = {
        how: PCALDABayes(scaling="standard", missing=how).fit(rows, labels).predict_proba(holed)
        for how in ("regress", "mean")
    }
    assert belief["regress"][np.arange(400), labels].mean() > 0.85
    assert belief["mean"][np.arange(400), labels].mean() < 0.7


@pytest.mark.parametrize("bayes", ["gaussian", "bernoulli", "discrete"])
@pytest.mark.parametrize("table", [[[1.0, np.nan]] * 4, [["a"]] * 4])
def test_rows_that_are_all_alike_give_the_prior(bayes, table):
    model = PCALDABayes(bayes=bayes, weighted=False).fit(table, [0, 0, 0, 1])
    assert model.predict(table[:1]) == 0
    assert model.predict_proba(table[:1])[0, 0] == pytest.approx(0.75, abs=0.1)
