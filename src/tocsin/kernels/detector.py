"""The default detector, fitted, as plain data. Scoring with it imports no scikit-learn."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields, is_dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from tocsin.errors import InputError
from tocsin.kernels.detector_base import Base, family_shares
from tocsin.kernels.detector_layer import MUTED, Layer, Opinion
from tocsin.kernels.detector_profile import to_bins
from tocsin.kernels.detector_questions import Pool, Questions, choose_questions
from tocsin.kernels.encoding import Encoding

_CHUNK = 16_384  # rows judged together; their working arrays stay in the processor's cache
_Result = TypeVar("_Result")


class Departure(NamedTuple):
    """A column in which a row differs from the benign rows most like it."""

    column: str
    value: float | str | None  # None for a category that the model has not met
    typical: float | str | None


@dataclass(frozen=True, eq=False)
class Detector:
    """A frozen base and, once taught, a layer of verdicts. `AdaptiveDetector` makes both."""

    labels: list[Any]  # benign, then the base's attack classes, then those that verdicts brought
    encoding: Encoding
    base: Base
    base_categories: dict[str, int]  # how many of each text column's categories the base met
    seed: int
    layer: Layer | None = None

    def __post_init__(self) -> None:
        size, width = len(self.labels), len(self.encoding.columns)
        if not (
            isinstance(self.labels, list)
            and len({isinstance(label, str) for label in self.labels}) == 1
            and len(set(self.labels)) == size >= self.base.forest.shares.shape[1] >= 2
            and np.array_equal(self.encoding.is_text, self.base.space.is_text)
            and self.base_categories.keys() == self.encoding.categories.keys()
            and all(
                isinstance(n, int) and n >= 0 for n in (self.seed, *self.base_categories.values())
            )
            and (
                self.layer is None
                or (self.layer.rows.shape[1], self.layer.n_classes) == (width, size)
            )
        ):
            raise ValueError("the detector's parts do not fit together")

    @property
    def classes(self) -> list[Any]:
        """Every label, sorted, as the columns of `probabilities` are."""
        return sorted(self.labels)

    @property
    def benign_label(self) -> Any:
        return self.labels[0]

    def assess(self, X: Any, sensitivity: float = 0.0, muted: Any = None) -> pl.DataFrame:
        """Judge each row. `sensitivity` is added to the log-odds of the base's score.

        On rows marked in `muted` the base cannot raise an alarm; only verdicts can.

        - `attack`: whether `score` is above 0.5.
        - `family`: the benign label, or else `likeliest`.
        - `score`: a ranking from 0 to 1.
        - `unknown`: flagged for being unlike benign rows; it matches no known attack or verdict.
        - `taught`: verdicts reversed the base's decision, in either direction.
        - `likeliest`: the likeliest attack class, whether or not the row is flagged.
        """
        labels = pl.Series(self.labels)

        def table(opinion: Opinion) -> pl.DataFrame:
            attack = opinion.score > 0.5
            likeliest = self._likeliest(opinion)
            taught = attack != opinion.base_attack
            return pl.DataFrame(
                {
                    "attack": attack,
                    "family": labels.gather(likeliest * attack),
                    "score": opinion.score,
                    "unknown": attack & ~opinion.known & ~taught,
                    "taught": taught,
                    "likeliest": labels.gather(likeliest),
                }
            )

        return pl.concat(self._judge(X, table, sensitivity, muted))

    def decisions(self, X: Any) -> np.ndarray:
        """Each row's class, as its position in `labels`."""
        return np.concatenate(self._judge(X, lambda o: self._likeliest(o) * (o.score > 0.5)))

    def probabilities(self, X: Any) -> np.ndarray:
        """Shares of `classes`, in which benign leads exactly when the score is at most 0.5."""
        order = [self.labels.index(label) for label in self.classes]

        def shares(opinion: Opinion) -> np.ndarray:
            score, families = opinion.score.astype(np.float64), opinion.families
            weights = np.vstack([(1 - score) * families.max(axis=0), score * families])
            return (weights / weights.sum(axis=0))[order].T

        return np.concatenate(self._judge(X, shares))

    def explain(self, X: Any, n: int = 3) -> list[list[Departure]]:
        """For each of a few rows, up to `n` columns that are unusual, the most unusual first."""
        matrix = self.encoding.transform(X)
        space, profile = self.base.space, self.base.profile
        explanations = []
        for row, bins in zip(
            matrix, to_bins(matrix, space.positions(matrix), space.is_text), strict=True
        ):
            group, surprise = profile.departures(bins)
            worst = np.argsort(-surprise.astype(int), kind="stable")[:n]
            explanations.append(
                [
                    Departure(
                        self.encoding.columns[column],
                        self._decode(column, row[column]),
                        self._decode(column, profile.typical[group, column]),
                    )
                    for column in profile.columns[worst[surprise[worst] > 0]]
                ]
            )
        return explanations

    def questions(
        self, X: Any, n: int = 10, weight: Any = None, flagged: Any = None, muted: Any = None
    ) -> Questions:
        """Choose up to `n` rows whose verdicts would teach the most.

        `weight` says how many rows each row of X stands for. `flagged` marks rows on which
        another signal already alerts. A row equal to one that has a verdict is never chosen.
        """
        if not isinstance(n, int | np.integer) or n < 0:
            raise InputError("n: must be a whole number, not negative")
        weight = _per_row("weight", weight, len(X), 1.0)
        if not np.all(np.isfinite(weight) & (weight >= 0)):
            raise InputError("weight: must be finite and not negative")
        flagged = _per_row("flagged", flagged, len(X), False)
        parts = self._judge(X, lambda opinion: opinion, muted=muted)
        opinion = Opinion(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))
        pool = Pool(self.encoding.transform(X), weight, flagged, opinion)
        asked = pool.matrix[:0] if self.layer is None else self.layer.rows
        rng = np.random.default_rng([self.seed, len(asked)])
        return choose_questions(pool, asked, self.base.space, int(n), rng)

    def to_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """The detector as JSON data and named arrays."""
        arrays = _flatten(self.base, "base")
        if self.layer is not None:
            arrays |= _flatten(self.layer, "layer")
        state = {
            "labels": self.labels,
            "encoding": asdict(self.encoding),
            "base_categories": self.base_categories,
            "seed": self.seed,
            "taught": self.layer is not None,
        }
        return state, arrays

    @classmethod
    def from_state(cls, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Detector":
        """The inverse of `to_state`. A damaged state is refused."""
        try:
            return cls(
                state["labels"],
                Encoding(**state["encoding"]),
                _rebuild(Base, arrays, "base"),
                state["base_categories"],
                state["seed"],
                _rebuild(Layer, arrays, "layer") if state["taught"] else None,
            )
        except KeyError as error:
            raise InputError(f"detector: {error.args[0]} is missing") from None
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"detector: {error}") from None

    def _judge(
        self,
        X: Any,
        finish: Callable[[Opinion], _Result],
        sensitivity: float = 0.0,
        muted: Any = None,
    ) -> list[_Result]:
        """Encode and judge X a chunk at a time, on all cores, and finish each chunk's opinion."""
        if not np.isfinite(sensitivity):
            raise InputError("sensitivity: must be a finite number")
        muted = _per_row("muted", muted, len(X), False)

        def judge(start: int) -> _Result:
            rows = slice(start, start + _CHUNK)
            return finish(self._opinion(self.encoding.transform(X[rows]), sensitivity, muted[rows]))

        if len(X) <= _CHUNK:
            return [judge(0)]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as threads:
            return list(threads.map(judge, range(0, len(X), _CHUNK)))

    def _opinion(self, matrix: np.ndarray, sensitivity: float, muted: np.ndarray) -> Opinion:
        positions = self.base.space.positions(matrix)
        signals = self.base.signals(matrix, positions)
        margin = signals.known + signals.novel - self.base.threshold
        log_odds = margin / 2 + float(sensitivity)
        score = 0.5 + 0.5 * np.tanh(log_odds / 2)
        score = np.where(muted, score * MUTED, score)
        families = np.zeros((len(self.labels) - 1, len(matrix)), np.float32)
        families[: len(signals.votes) - 1] = family_shares(
            signals.votes, self.base.handicap, margin
        )
        known = signals.votes[0] < 0.5
        opinion = Opinion(score, families, score > 0.5, known, signals.novel, np.zeros_like(score))
        if self.layer is not None:
            inputs = np.column_stack([positions, signals.known])
            opinion = self.layer.revise(opinion, matrix, inputs, muted, self.base.space)
        # An exact tie would leave the argmax of the probabilities to the order of the classes.
        opinion.score[opinion.score == 0.5] = np.nextafter(np.float32(0.5), np.float32(0))
        return opinion

    def _likeliest(self, opinion: Opinion) -> np.ndarray:
        # Ties go to the first in sorted order, as they do in an argmax of `probabilities`.
        first, *others = sorted(range(1, len(self.labels)), key=self.labels.__getitem__)
        likeliest = np.full(len(opinion.score), first, np.uint32)
        best = opinion.families[first - 1]
        for label in others:
            share = opinion.families[label - 1]
            likeliest = np.where(share > best, np.uint32(label), likeliest)
            best = np.maximum(best, share)
        return likeliest

    def _decode(self, column: int, value: np.float32) -> float | str | None:
        if np.isnan(value):
            return None
        categories = self.encoding.categories.get(self.encoding.columns[column])
        if categories is None:
            return float(str(value))  # the shortest decimal that is this float32
        return categories[int(value)] if 0 <= value < len(categories) else None


def _per_row(name: str, values: Any, size: int, default: bool | float) -> np.ndarray:
    array = np.full(size, default) if values is None else np.asarray(values, type(default))
    if array.shape != (size,):
        raise InputError(f"{name}: has {array.size} values for {size} rows")
    return array


def _flatten(part: Any, name: str) -> dict[str, np.ndarray]:
    if not is_dataclass(part):
        return {name: np.ascontiguousarray(part)}
    arrays: dict[str, np.ndarray] = {}
    for field in fields(part):
        arrays |= _flatten(getattr(part, field.name), f"{name}.{field.name}")
    return arrays


def _rebuild(kind: Any, arrays: dict[str, np.ndarray], name: str) -> Any:
    if kind is float:
        return float(arrays[name].item())
    if kind is np.ndarray:
        return np.require(arrays[name], requirements=["C", "W"])
    return kind(*(_rebuild(f.type, arrays, f"{name}.{f.name}") for f in fields(kind)))
