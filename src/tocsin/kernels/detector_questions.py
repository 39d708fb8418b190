"""Choose the rows whose verdicts would teach the default detector the most."""

from typing import NamedTuple

import numpy as np

from tocsin.kernels.detector_layer import FIRST_REACH, Opinion
from tocsin.kernels.detector_space import Space, draw, gaps, nearest, squared_distances
from tocsin.kernels.row_hash import row_keys

CANDIDATES = 2000  # rows compared pair by pair
ROUND = 100  # questions taken from one set of candidates
CONFIDENT = 0.15  # a score this close to 0 or 1
UNFAMILIAR = 4.6  # novelty that one benign training row in a hundred reaches
CHECK_EVERY = 10  # of this many questions, one checks a confident attack and one a confident benign
MOST_VERDICTS = 500  # compared with the pool


class Pool(NamedTuple):
    """Unlabelled rows, and what the detector makes of them."""

    matrix: np.ndarray
    weight: np.ndarray
    flagged: np.ndarray
    opinion: Opinion


class Questions(NamedTuple):
    """A batch of questions."""

    position: np.ndarray  # of each question's row
    reason: list[str]  # uncertain, unfamiliar, confident attack or confident benign
    similar: np.ndarray  # the total weight of the rows that each question stands for
    of_row: np.ndarray  # for each row, the question that stands for it, or -1


def choose_questions(
    pool: Pool, asked: np.ndarray, space: Space, n: int, rng: np.random.Generator
) -> Questions:
    """Ask, one after another, about the row that would settle the most remaining doubt."""
    keys = row_keys(pool.matrix)
    is_open = ~np.isin(keys, row_keys(asked))
    # Equal rows make one candidate, which carries the worth of them all.
    _, first, same = np.unique(keys, return_index=True, return_inverse=True)
    worth = np.zeros(len(keys))
    worth[first] = np.bincount(same, pool.weight * is_open * _doubt(pool), len(first))
    if len(asked) > MOST_VERDICTS:
        asked = asked[rng.choice(len(asked), MOST_VERDICTS, replace=False)]
    points = space.points(np.vstack([asked, pool.matrix]))
    answered, points = points[: len(asked)], points[len(asked) :]

    score = pool.opinion.score
    sides = (score > 1 - CONFIDENT, score < CONFIDENT)
    chosen: list[int] = []
    while len(chosen) < n and worth.any():
        known = np.vstack([answered, points[chosen[-MOST_VERDICTS:]]])
        chosen += _choose_round(points, worth, sides, known, min(n - len(chosen), ROUND), rng)
        worth[chosen] = 0
    position = np.array(chosen, np.intp)

    of_row = _followers(points, position, answered, score > 0.5)
    of_row[~is_open] = -1
    twin = np.full(len(first), -1)
    twin[same[position]] = np.arange(len(position))
    of_row = np.where(twin[same] >= 0, twin[same], of_row)
    similar = np.bincount(of_row + 1, pool.weight, len(position) + 1)[1:]
    return Questions(position, [_reason(pool, row) for row in position], similar, of_row)


def _doubt(pool: Pool) -> np.ndarray:
    """How much a verdict is wanted on each row: never quite zero."""
    opinion = pool.opinion
    shares = np.vstack([1 - opinion.score, opinion.score * opinion.families])
    best, second = shares[0], np.zeros_like(opinion.score)
    for share in shares[1:]:
        best, second = np.maximum(best, share), np.maximum(second, np.minimum(best, share))
    unchecked = np.clip(1 - opinion.taught, 0.05, 1)
    wanted = (1 - (best - second)) ** 3 + 0.002 * unchecked
    wanted += (0.02 * (opinion.novel > UNFAMILIAR) + 0.3 * pool.flagged) * unchecked**3
    # A class that seems rare in the pool would otherwise never get its turn.
    totals = shares @ pool.weight + 5
    return wanted * (np.sqrt(totals.mean() / totals) @ shares)


def _choose_round(
    points: np.ndarray,
    worth: np.ndarray,
    sides: tuple[np.ndarray, np.ndarray],
    answered: np.ndarray,
    n: int,
    rng: np.random.Generator,
) -> list[int]:
    """Up to n questions, a few of them among the confident rows of each side."""
    chosen: list[int] = []

    def choose(wanted: np.ndarray, size: int, n_candidates: int) -> None:
        left = wanted.copy()
        left[chosen] = 0
        rows, stands_for = draw(left, n_candidates, rng)
        if size := min(size, n - len(chosen), len(rows)):
            best = _cover(points[rows], stands_for, answered, points[chosen], size)
            chosen.extend(rows[best].tolist())

    # The checks are chosen first so that the others can avoid them, but they are asked last.
    for side in sides:
        choose(worth * side, (n + CHECK_EVERY // 2) // CHECK_EVERY, CANDIDATES // 4)
    n_checks = len(chosen)
    choose(worth, n, CANDIDATES)
    return chosen[n_checks:] + chosen[:n_checks]


def _cover(
    points: np.ndarray, worth: np.ndarray, answered: np.ndarray, pending: np.ndarray, n: int
) -> list[int]:
    """Greedily pick the n points that settle the most worth.

    A question settles a row by as much as it is nearer than the row's nearest verdict. The scale
    therefore shrinks by itself where verdicts are dense, and stays wide where there are none.
    """
    distances = np.sqrt(squared_distances(np.vstack([points, pending]), points))
    radius = gaps(points, answered) if len(answered) else np.median(distances[:50])
    settles = np.maximum(1 - distances / np.float32(0.9 * radius + 1e-3), 0)
    np.fill_diagonal(settles, 1)
    settles, before = settles[: len(points)], settles[len(points) :]
    left = (worth / worth.max()).astype(np.float32) * (1 - before).prod(axis=0)
    chosen: list[int] = []
    for _ in range(n):
        gain = settles @ left
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        left *= 1 - settles[chosen[-1]]
    return chosen


def _followers(
    points: np.ndarray, position: np.ndarray, answered: np.ndarray, attack: np.ndarray
) -> np.ndarray:
    """Each row's question: the nearest, if in reach, judged alike and nearer than any verdict."""
    of_row = np.full(len(points), -1)
    for start in range(0, len(points) if len(position) else 0, 4096):
        rows = slice(start, start + 4096)
        question = nearest(points[rows], points[position])
        offset = points[rows] - points[position[question]]
        gap = np.sqrt(np.einsum("ij,ij->i", offset, offset))
        close = np.flatnonzero((gap < FIRST_REACH) & (attack[rows] == attack[position[question]]))
        close = close[gap[close] < gaps(points[rows][close], answered)]
        of_row[start + close] = question[close]
    return of_row


def _reason(pool: Pool, row: int) -> str:
    opinion = pool.opinion
    score = opinion.score[row]
    if opinion.novel[row] > UNFAMILIAR and not opinion.known[row] and opinion.taught[row] < 0.5:
        return "unfamiliar"
    if score > 1 - CONFIDENT:
        return "confident attack"
    # A row that another signal alerts on is disputed, however sure this model is.
    return "confident benign" if score < CONFIDENT and not pool.flagged[row] else "uncertain"
