"""Fit the parts of the default detector's base, and calibrate them on held-out benign rows."""

from dataclasses import replace

import numpy as np

from tocsin.kernels.detector_base import Base, Booster, Forest, Tail, family_shares, is_split
from tocsin.kernels.detector_profile import Profile, to_bins
from tocsin.kernels.detector_space import Space
from tocsin.kernels.row_hash import row_keys
from tocsin.learn._adaptive_groups import fit_profile, fit_prototypes
from tocsin.learn._adaptive_trees import fit_booster, fit_forest

HELD_OUT_SHARE, HELD_OUT_ROWS = 0.3, 8000  # of the benign rows
FALSE_SHARE = 0.5  # the false alarms that a class may be given, against its own size
LARGEST_HANDICAP = 0.5
SURE = 0.9  # the forest's vote for an attack
SURE_SHARE = 0.75  # of the false alarms, the most that such votes may take


def fit_base(
    matrix: np.ndarray,
    classes: np.ndarray,
    weight: np.ndarray,
    n_classes: int,
    *,
    is_text: np.ndarray,
    is_context: np.ndarray,
    false_alarm_rate: float,
    seed: int,
) -> Base:
    """Fit on encoded rows whose class 0 is benign. The order of the rows makes no difference."""
    rng = np.random.default_rng(seed)
    matrix, classes, weight = _merge_duplicates(matrix, classes, weight)
    space = Space.fit(matrix, is_text)
    positions = space.positions(matrix)
    columns = np.flatnonzero(~is_context)

    benign = np.flatnonzero(classes == 0)
    size = min(int(HELD_OUT_SHARE * len(benign)), HELD_OUT_ROWS)
    fitting = weight.copy()
    if size:
        held_out = rng.choice(benign, size, replace=False)
        fitting[held_out] = 0
    else:
        held_out = benign  # too few to spare any, so they serve for both

    forest = fit_forest(positions, columns, classes, fitting, n_classes, rng)
    booster = fit_booster(positions, columns, classes, fitting, rng)
    profile = fit_profile(matrix, fitting * (classes == 0), space, is_context, rng)
    prototypes = fit_prototypes(matrix, classes, weight, space, rng)

    tails = _fit_tails(forest, booster, profile, space, matrix[held_out], weight[held_out])
    no_threshold, no_handicap = 0.0, np.zeros(n_classes - 1)
    base = Base(space, forest, booster, profile, *tails, no_threshold, no_handicap, *prototypes)
    totals = np.bincount(classes, weight, n_classes)
    return _calibrate(base, matrix[held_out], weight[held_out], totals, false_alarm_rate)


def _fit_tails(
    forest: Forest,
    booster: Booster,
    profile: Profile,
    space: Space,
    matrix: np.ndarray,
    weight: np.ndarray,
) -> tuple[Tail, Tail, Tail]:
    """How each of the three signals runs on held-out benign rows."""
    positions = space.positions(matrix)
    suspicion = forest.vote(positions, is_split)[1:].sum(axis=0)
    log_odds = booster.log_odds(positions)
    novelty = profile.novelty(to_bins(matrix, positions, space.is_text))
    return (
        _fit_tail(suspicion, weight, top=1),
        _fit_tail(log_odds, weight, top=log_odds.max() + 4),
        _fit_tail(novelty, weight, top=2 * novelty.max() + 80),
    )


def _calibrate(
    base: Base, matrix: np.ndarray, weight: np.ndarray, totals: np.ndarray, false_alarm_rate: float
) -> Base:
    """Set the threshold and the handicap on held-out benign rows. `totals` weighs each class."""
    positions = base.space.positions(matrix)
    signals = base.signals(matrix, positions)
    threshold = _threshold(signals.known + signals.novel, weight, false_alarm_rate)
    # A few benign rows that look just like attacks cap what the forest's vote can prove. Unless
    # they would use up the budget, a near-unanimous vote must raise an alarm by itself.
    is_sure = signals.votes[1:].sum(axis=0) >= SURE
    if np.average(is_sure, weights=weight) <= false_alarm_rate * SURE_SHARE:
        base = replace(base, forest_tail=_lifted(base.forest_tail, threshold + 2))
        signals = base.signals(matrix, positions)
    evidence = signals.known + signals.novel
    threshold = _threshold(evidence, weight, false_alarm_rate)
    alarms = evidence > threshold
    expected = weight[alarms] * totals[0] / weight.sum()
    handicap = _fit_handicap(
        signals.votes[:, alarms], evidence[alarms] - threshold, expected, totals[1:]
    )
    return replace(base, threshold=threshold, handicap=handicap)


def _threshold(evidence: np.ndarray, weight: np.ndarray, rate: float) -> float:
    threshold = np.quantile(evidence, 1 - rate, weights=weight, method="inverted_cdf")
    # Each signal alone passes -log(rate) that often; too few rows must not suggest otherwise.
    return max(float(threshold) + 1e-3, -float(np.log(rate)))


def _lifted(tail: Tail, evidence: float) -> Tail:
    """The same calibration, but with at least this much evidence from a vote of SURE upwards."""
    signal = np.union1d(tail.signal, [SURE - 0.05, SURE])
    return Tail(signal, np.maximum(tail(signal), evidence * (signal >= SURE)))


def _merge_duplicates(
    matrix: np.ndarray, classes: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct labelled row once, with its total weight, in an order of their own."""
    keys = row_keys(matrix) + classes.astype(np.uint64)
    _, first, same = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(same, weight)
    return matrix[first[totals > 0]], classes[first[totals > 0]], totals[totals > 0]


def _fit_tail(signal: np.ndarray, weight: np.ndarray, top: float) -> Tail:
    """Calibrate a signal on benign rows. Past the highest of them, evidence rises up to `top`."""
    values, same = np.unique(signal.astype(np.float64), return_inverse=True)
    reaching = np.cumsum(np.bincount(same, weight)[::-1])[::-1] / weight.sum()
    evidence = -np.log((reaching * len(signal) + 1) / (len(signal) + 1))
    knots = np.unique(np.searchsorted(evidence, np.linspace(0, evidence[-1], 24)))
    return Tail(
        np.append(values[knots], max(top, values[-1] + 1e-3)),
        np.append(evidence[knots], evidence[-1] + 8),
    )


def _fit_handicap(
    votes: np.ndarray, margin: np.ndarray, weight: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Raise the vote that a small class needs until false alarms would no longer swamp it.

    The first three arguments describe the false alarms; `sizes` gives each attack class's weight.
    """
    handicap = np.zeros(len(sizes), np.float32)
    handicap[sizes.argmax()] = -1e-6  # the largest class takes the rows that no other claims
    for _ in range(100):
        named = family_shares(votes, handicap, margin).argmax(axis=0)
        swamped = np.bincount(named, weight, len(sizes)) > FALSE_SHARE * sizes
        handicap[swamped & (handicap >= 0) & (handicap < LARGEST_HANDICAP)] += 0.01
    return handicap
