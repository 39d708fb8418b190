"""CeHTL's first step: guess which source class each unlabelled target row corresponds to."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier

from tocsin.learn._learners import Learner
from tocsin.learn._rows import at_most, sample_sparing_rare

_FOREST_ROWS = 10_000  # a side
_MATCHING_COMPONENTS = 6


def match_by_centroid(
    source: np.ndarray, codes: np.ndarray, target: np.ndarray, random: np.random.RandomState
) -> np.ndarray:
    """The paper's matching: cluster the target, and give each cluster the nearest class."""
    classes = np.unique(codes)
    n_clusters = min(len(classes), len(target))
    clusters = KMeans(n_clusters, init="k-means++", n_init=3, random_state=random).fit(target)
    centroids = [source[codes == code].mean(axis=0) for code in classes]
    # One to one, or two clusters could claim the same class and leave the other without rows.
    _, matched = linear_sum_assignment(cdist(clusters.cluster_centers_, centroids))
    return classes[matched][clusters.labels_]


def principal_components(source: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    """Both sides in equally many dimensions, for when their columns differ."""
    size = min(_MATCHING_COMPONENTS, *source.shape, *target.shape)
    with np.errstate(invalid="ignore"):  # a constant side has no variance to explain
        return [
            PCA(size, svd_solver="covariance_eigh").fit_transform(side) for side in (source, target)
        ]


def match_by_contrast(
    source: np.ndarray,
    codes: np.ndarray,
    target: np.ndarray,
    benign: int,
    false_alarm_rate: float,
    random: np.random.RandomState,
) -> np.ndarray:
    """Call a target row an attack if a forest can tell it from the source's benign rows.

    An attack takes the source's attack class that it most resembles.
    """
    matched = np.full(len(target), benign)
    benign_scores, target_scores = contrast_scores(source[codes == benign], target, random)
    flagged = target_scores > np.quantile(benign_scores, 1 - false_alarm_rate)
    attacks = np.flatnonzero(codes != benign)
    if flagged.any() and len(attacks):
        kept = sample_sparing_rare(codes[attacks], _FOREST_ROWS, random)
        rows, classes = attacks[kept], np.arange(codes.max() + 1)
        families = Learner.fit(ExtraTreesClassifier(50), source[rows], codes[rows], classes, random)
        matched[flagged] = families.probabilities(target[flagged]).argmax(axis=1)
    return matched


def contrast_scores(
    benign: np.ndarray, target: np.ndarray, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """How surely each row is the target's, for a sample of `benign` and for all of `target`.

    No row is scored by a tree that was grown on it.
    """
    benign = at_most(_FOREST_ROWS, benign, random)
    grown_on = at_most(_FOREST_ROWS, np.arange(len(target)), random)
    forest = ExtraTreesClassifier(
        100,
        min_samples_leaf=int(np.clip(min(len(benign), len(grown_on)) // 20, 1, 10)),
        max_features=0.3,
        bootstrap=True,
        oob_score=True,
        random_state=random,
    )
    side = np.repeat([0, 1], [len(benign), len(grown_on)])
    held_out = forest.fit(np.vstack([benign, target[grown_on]]), side).oob_decision_function_[:, 1]
    scores = np.empty(len(target))
    if len(grown_on) < len(target):
        scores = forest.predict_proba(target)[:, 1]
    scores[grown_on] = held_out[side == 1]
    return held_out[side == 0], scores
