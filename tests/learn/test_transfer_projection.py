"""The steps of HeTL, CeHTL and their baselines, by hand and against dense formulas."""

import numpy as np
import pytest
from scipy.linalg import sqrtm, subspace_angles
from sklearn.metrics.pairwise import rbf_kernel

from tocsin import InputError, InputWarning
from tocsin.learn import CORAL, TCA, CeHTL, HeMap, HeTL
from tocsin.learn._transfer.alignment import recolour, transfer_components
from tocsin.learn._transfer.correspondence import match_by_centroid
from tocsin.learn._transfer.latent import PairedRows, hemap_spaces, hetl_objective, hetl_spaces


def domain(seed, attack_column, attacks=150, rows=300, width=5):
    """Benign rows, then attacks that stand out in one column."""
    X = np.random.default_rng(seed).normal(size=(rows, width))
    is_attack = np.arange(rows) >= rows - attacks
    X[rows - attacks :, attack_column] += 12
    return X, np.where(is_attack, "attack", "normal")


def correlated(seed, rows, width):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, width)) @ random.normal(size=(width, width)) + seed / 3


def unit(X):
    return (X - X.mean(axis=0)) / np.linalg.norm(X - X.mean(axis=0))


def test_equation_four_by_hand():
    S, T = np.array([[3.0], [4.0]]), np.array([[0.0, 1.0], [2.0, 0.0]])
    V_S, V_T = np.array([[1.0], [0.0]]), np.array([[0.0], [1.0]])
    assert hetl_objective(S, T, V_S, V_T, beta=0.5) == 4**2 + 1**2 + 0.5 * 2


def test_hetl_descends_to_a_stationary_point_of_equation_four():
    S, T, beta = unit(correlated(0, 40, 5)), unit(correlated(1, 40, 3)), 0.3
    V_S, V_T, curve = hetl_spaces(S, T, 2, beta, max_iter=5000, tol=1e-14)
    assert np.all(np.diff(curve) < 1e-12)
    assert curve[-1] < 0.9 * curve[0]
    for X, V, other in ((S, V_S, V_T), (T, V_T, V_S)):
        np.testing.assert_allclose(V.T @ V, np.eye(2), atol=1e-10)
        pull = X @ X.T @ V + beta * other
        np.testing.assert_allclose(pull, V @ (V.T @ pull), atol=1e-5)


def test_working_in_the_span_of_the_columns_changes_nothing():
    S, T = correlated(0, 40, 5), correlated(1, 40, 3)
    pairs = PairedRows.of(S, T)
    reduced, _, reduced_curve = hetl_spaces(pairs.source, pairs.target, 2, 1.0, 20, 0)
    full, _, curve = hetl_spaces(unit(S), unit(T), 2, 1.0, 20, 0)
    assert len(pairs.source) == 8
    np.testing.assert_allclose(reduced_curve, curve)
    np.testing.assert_allclose(np.abs(pairs.expand(reduced)), np.abs(full) * 40**0.5, atol=1e-7)


def test_with_beta_zero_the_projection_is_the_targets_own_principal_components():
    T = correlated(1, 40, 3)
    pairs = PairedRows.of(correlated(0, 40, 5), T)
    _, V_T, _ = hetl_spaces(pairs.source, pairs.target, 2, 0.0, 500, 0)
    matrix, offset = pairs.target_projection(V_T, ridge=0)
    np.testing.assert_allclose(T @ matrix + offset, pairs.expand(V_T), atol=1e-5)
    assert subspace_angles(T @ matrix + offset, np.linalg.svd(unit(T))[0][:, :2]).max() < 1e-5


def test_hemap_gives_the_top_eigenvectors_of_the_matrix_that_it_never_forms():
    S, T, beta = correlated(0, 30, 5), correlated(1, 30, 3), 0.7
    SS, TT = S @ S.T, T @ T.T
    cross = beta * (SS + TT)
    matrix = np.block([[2 * SS + beta**2 / 2 * TT, cross], [cross, 2 * TT + beta**2 / 2 * SS]])
    top = np.linalg.eigh(matrix)[1][:, -3:]
    assert subspace_angles(np.vstack(hemap_spaces(S, T, 3, beta)), top).max() < 1e-7


def test_tca_solves_the_dense_eigenproblem():
    S, T, mu = correlated(0, 30, 3), correlated(2, 20, 3), 0.01
    rows = np.vstack([S, T])
    K, H = rbf_kernel(rows, gamma=0.2), np.eye(50) - 1 / 50
    signed = np.repeat([1 / 30, -1 / 20], [30, 20])
    L = np.outer(signed, signed)
    values, vectors = np.linalg.eig(np.linalg.solve(K @ L @ K + mu * np.eye(50), K @ H @ K))
    expected = H @ K @ vectors[:, np.argsort(-values.real)[:3]].real
    ours = transfer_components(S, T, rows, {"metric": "rbf", "gamma": 0.2}, 3, mu).transform(rows)
    np.testing.assert_allclose(np.abs(ours), np.abs(expected / expected.std(axis=0)), atol=1e-6)


def test_coral_by_its_formula():
    S, T = correlated(0, 50, 3), correlated(2, 40, 3)
    C_S, C_T = (np.cov(side.T, bias=True) + np.eye(3) for side in (S, T))
    expected = (S - S.mean(axis=0)) @ np.linalg.inv(sqrtm(C_S)) @ sqrtm(C_T) + T.mean(axis=0)
    np.testing.assert_allclose(recolour(S, T, ridge=1), expected)
    np.testing.assert_allclose(np.cov(recolour(S, T, ridge=0).T, bias=True), C_T - np.eye(3))


def test_coral_and_tca_agree_with_skada():
    skada = pytest.importorskip("skada")
    S, T = correlated(0, 50, 3), correlated(2, 40, 3)
    rows, sides = np.vstack([S, T]), np.repeat([1, -2], [50, 40])
    theirs = skada.CORALAdapter(reg=None).fit_transform(rows, sample_domain=sides)
    np.testing.assert_allclose(recolour(S, T, ridge=0) - T.mean(axis=0), theirs[:50], atol=1e-8)
    # skada's mu is 1 / ours. It takes the eigenproblem to be symmetric, which holds as its mu -> 0.
    adapter = skada.TransferComponentAnalysisAdapter(n_components=3, mu=1e-6)
    theirs = adapter.fit_transform(rows, sample_domain=sides)
    ours = transfer_components(S, T, rows, {"metric": "rbf"}, 3, mu=1e6).transform(rows)
    assert subspace_angles(ours, theirs - theirs.mean(axis=0)).max() < 1e-5


@pytest.mark.parametrize("cls", [CORAL, TCA])
def test_alignment_undoes_a_shift_that_defeats_the_base_learner(cls):
    (X, y), (target, truth) = domain(0, [0, 1]), domain(1, [0, 1])
    target[:, 0] += 25
    settings = {"kernel": "linear", "n_components": 1, "mu": 1e-3} if cls is TCA else {}
    model = cls(scaling="none", random_state=0, **settings)
    assert model.fit(X, y).score(target, truth) < 0.6
    assert model.fit(X, y, target).score(target, truth) > 0.95


@pytest.mark.parametrize("cls", [HeTL, HeMap])
def test_row_order_leaks_the_labels_only_with_the_shuffle_off(cls):
    (X, y), (target, truth) = domain(0, 0), domain(1, 3, width=7)
    assert cls(shuffle=False).fit(X, y, target).score(target, truth) > 0.95
    shuffled = [cls(random_state=seed).fit(X, y, target).score(target, truth) for seed in range(12)]
    assert 0.25 < np.mean(shuffled) < 0.75


def test_centroid_matching_is_one_to_one():
    # Both clusters are nearest to class 1, but the pair costs least with the lower one as class 0.
    source, codes = np.array([[0.0], [10.0]]), np.array([0, 1])
    target = np.array([[6.0], [6.2], [13.0], [13.2]])
    matched = match_by_centroid(source, codes, target, np.random.RandomState(0))
    assert matched.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("attacks", [0, 30, 150])
def test_contrast_finds_a_new_attack_at_any_share_and_keeps_the_known_one(attacks):
    (X, y), (target, truth) = domain(0, 0), domain(1, 3, attacks)
    model = CeHTL(scaling="none", random_state=0).fit(X, y, target)
    assert model.correspondence_ == "contrast"
    assert np.mean(model.classes_[model.matched_] == truth) > 0.93
    assert model.score(*domain(2, 3, attacks)) > 0.95
    assert model.score(*domain(3, 0)) > 0.95


def test_with_no_shared_column_cehtl_says_so_and_matches_by_centroid():
    (X, y), (target, truth) = domain(0, 0, attacks=60), domain(1, 3, attacks=60, width=7)
    with pytest.warns(InputWarning, match="no column is shared"):
        model = CeHTL(scaling="none", random_state=0).fit(X, y, target)
    assert model.correspondence_ == "centroid"
    assert model.project(target).shape == (300, 12)
    assert model.score(target, truth) > 0.95


def test_cehtl_warns_when_the_benign_traffic_itself_has_changed():
    (X, y), (target, _) = domain(0, 0), domain(1, 3)
    with pytest.warns(InputWarning, match="100% of the target is unlike"):
        CeHTL(random_state=0).fit(X, y, target + 20)


def test_a_source_of_one_class_is_refused():
    with pytest.raises(InputError, match="only one class"):
        CeHTL().fit(*domain(0, 0, attacks=0), domain(1, 3)[0])
