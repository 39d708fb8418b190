"""Active labelling of a source: which rows to ask about, and the answers so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

from tocsin.errors import InputError
from tocsin.kernels.tables import is_missing
from tocsin.learn._input import Training, encode_labels
from tocsin.learn._learners import Learner
from tocsin.learn._rows import at_most, sample_sparing_rare

Oracle = Callable[[np.ndarray], Sequence[Any]]

_CANDIDATES = 10_000  # rows among which one batch is chosen
_RECENT_ANSWERS = 50  # on which accuracy is measured


@dataclass
class Interview:
    """The questions put to an oracle, within a budget, and its answers."""

    oracle: Oracle
    budget: int
    asked: list[int] = field(default_factory=list)
    answers: dict[int, Any] = field(default_factory=dict)
    ended: bool = False

    def is_open(self) -> bool:
        return not self.ended and len(self.asked) < self.budget

    def ask(self, rows: np.ndarray) -> None:
        rows = rows[: self.budget - len(self.asked)]
        try:
            labels = list(self.oracle(rows.copy()))
        except StopIteration:
            labels = []
        if len(labels) > len(rows):
            raise InputError(f"oracle: gave {len(labels)} labels for {len(rows)} rows")
        self.ended = len(labels) < len(rows)
        for row, label in zip(rows.tolist(), labels, strict=False):
            self.asked.append(row)
            if not is_missing(label):
                self.answers[row] = label


def encode_answers(answers: dict[int, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The classes among some answers, and each answer's position in them."""
    return encode_labels(list(answers.values()), len(answers))


def label_actively(
    interview: Interview,
    source: np.ndarray,
    pool: np.ndarray,
    target: Training,
    base: Any,
    batch_size: int,
    accuracy_threshold: float,
    random: np.random.RandomState,
) -> list[float]:
    """Ask about the rows of `pool` that a learner of the answers is least sure of.

    Gives the learner's accuracy on recent answers, judged before it saw them, after each batch.
    """
    hits: list[bool] = []
    curve = []
    while interview.is_open() and len(pool):
        candidates = at_most(_CANDIDATES, pool, random)
        guesses = {}
        if not interview.asked:
            batch = _seed_rows(source, candidates, target, batch_size, random)
        elif len(set(interview.answers.values())) < 2:
            batch = at_most(batch_size, candidates, random)
        else:
            # Batches grow with the answers, so that a large budget takes few refits.
            size = max(batch_size, len(interview.answers) // 4)
            guesses = _least_sure(interview.answers, source, candidates, base, size, random)
            batch = np.array(list(guesses))
        interview.ask(batch)
        pool = pool[~np.isin(pool, batch)]
        answers = interview.answers
        if new_hits := [guess == answers[row] for row, guess in guesses.items() if row in answers]:
            hits += new_hits
            curve.append(float(np.mean(hits[-max(_RECENT_ANSWERS, len(new_hits)) :])))
            if len(hits) >= _RECENT_ANSWERS and curve[-1] >= accuracy_threshold:
                break
    return curve


def _least_sure(
    answers: dict[int, Any],
    source: np.ndarray,
    candidates: np.ndarray,
    base: Any,
    size: int,
    random: np.random.RandomState,
) -> dict[int, Any]:
    """The `size` candidates that a learner of the answers is least sure of, with its guesses."""
    classes, codes = encode_answers(answers)
    learner = Learner.fit(base, source[list(answers)], codes, classes, random)
    probabilities = learner.probabilities(source[candidates])
    least_sure = np.argsort(probabilities.max(axis=1), kind="stable")[:size]
    guesses = classes[probabilities[least_sure].argmax(axis=1)]
    return dict(zip(candidates[least_sure].tolist(), guesses, strict=True))


def _seed_rows(
    source: np.ndarray,
    candidates: np.ndarray,
    target: Training,
    size: int,
    random: np.random.RandomState,
) -> np.ndarray:
    """The source rows nearest to target rows of every class, which likely hold every class too."""
    examples = target.X[sample_sparing_rare(target.y, size, random)]
    return np.unique(candidates[pairwise_distances_argmin(examples, source[candidates])])
