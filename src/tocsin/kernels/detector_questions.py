"""Choose the rows whose verdicts would teach the default detector the most."""

from typing import NamedTuple

import numpy as np

from tocsin.kernels.detector_space import Space, cluster, draw, group_means, nearest, row_keys


class Pool(NamedTuple):
    """Unlabelled rows, and what the detector makes of them."""

    matrix: np.ndarray
    weight: np.ndarray
    flagged: np.ndarray
    score: np.ndarray
    families: np.ndarray
    novel: np.ndarray


class Questions(NamedTuple):
    """A batch of questions, the most useful first."""

    position: np.ndarray  # of each question's row
    reason: list[str]  # uncertain, unfamiliar, confident attack or confident benign
    similar: np.ndarray  # the total weight of the rows that each question stands for
    of_row: np.ndarray  # for each row, the question that stands for it, or -1


def choose_questions(
    pool: Pool, asked: np.ndarray, space: Space, n: int, rng: np.random.Generator
) -> Questions:
    """Cluster the doubtful rows, and ask about the middle of each cluster."""
    weight = pool.weight * ~np.isin(row_keys(pool.matrix), row_keys(asked))
    doubt = 1 - np.maximum(1 - pool.score, pool.score * pool.families.max(axis=0))
    sample, worth = draw(weight * (doubt + 0.01 + 0.1 * pool.flagged), 3000, rng)
    if not len(sample) or not n:
        return Questions(sample[:0], [], worth[:0], np.full(len(weight), -1))
    points = space.points(pool.matrix)
    groups = cluster(points[sample], worth, n, rng)
    centres = group_means(points[sample], worth, groups)
    position = np.unique(sample[nearest(centres, points[sample])])
    of_row = nearest(points, points[position])
    reason = [
        "uncertain"
        if doubt[row] > 0.2
        else "confident attack"
        if pool.score[row] > 0.5
        else "confident benign"
        for row in position
    ]
    return Questions(position, reason, np.bincount(of_row, pool.weight, len(position)), of_row)
