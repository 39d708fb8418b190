"""Runs Zhao et al.'s methods over grids of tasks and settings."""

from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from tocsin.evaluation import kdd
from tocsin.evaluation.metrics import ATTACK, Curve, attack_scores
from tocsin.evaluation.papers._exhibits import CLASS_NAMES
from tocsin.evaluation.papers._lab import Lab
from tocsin.evaluation.papers._rows import NORMAL, Rows
from tocsin.evaluation.papers._trials import estimator, rates, trial
from tocsin.evaluation.papers.findings import DEFAULT_DETECTOR, LEAKY
from tocsin.evaluation.papers.zhao_tasks import by_information_gain, draw
from tocsin.learn import CORAL, TCA, CeHTL, HeMap, HeTL, TableClassifier

NO_TRANSFER = "No transfer"
CONTRAST = "Tocsin's contrast matching"
SORTED = f"{LEAKY}: HeTL, rows sorted by label"
SOURCE_COLUMNS, TARGET_COLUMNS = 20, 15
_SOURCE, _TARGET, _TEST_FILE = range(3)  # the sides that rows are drawn from

BASES = {
    "CART": DecisionTreeClassifier(),
    "Linear SVM": LinearSVC(),
    "kNN": KNeighborsClassifier(),
    "Random forest": RandomForestClassifier(30),
    "Naive Bayes": GaussianNB(),
}
PAPER_BASES, ROC_BASE = ["CART", "Linear SVM", "kNN"], "kNN"
_TRANSFER: dict[str, tuple[Any, dict[str, Any]]] = {
    "TCA": (TCA, {}),
    "CORAL": (CORAL, {}),
    "HeMap": (HeMap, {}),
    "HeTL": (HeTL, {}),
    "CeHTL": (CeHTL, {"correspondence": "centroid"}),
    CONTRAST: (CeHTL, {}),
    SORTED: (HeTL, {"shuffle": False}),
}


class Setting(NamedTuple):
    method: str
    task: tuple[str, str]
    seed: int
    base: str = "Linear SVM"
    share: float = 0.5  # of attacks, on both sides
    rows: int = 1000
    k: int | None = None
    beta: float | None = None
    own_columns: bool = False
    from_test_file: bool = False


class Outcome(NamedTuple):
    accuracy: float
    f1: float
    is_attack: np.ndarray
    score: Any  # only where an ROC curve needs it


def task_name(task: tuple[str, str]) -> str:
    return " to ".join(CLASS_NAMES.get(it, it) for it in task)


class Bench:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        train, test = lab.load("nsl-kdd", "train"), lab.load("nsl-kdd", "test")
        # The two sides take turns at the normal rows, so that they never share one.
        is_normal = train.y == NORMAL
        turn = np.cumsum(is_normal) % 2
        self._sides = [*(train[~is_normal | (turn == it)] for it in (_SOURCE, _TARGET)), test]
        self._families = [kdd.to_families(side.y) for side in self._sides]
        self._draws: dict[tuple, Rows] = {}
        self._done: dict[Setting, Outcome] = {}
        self._columns: dict[str, list[str]] = {}

    def grid(self, title: str, **choices: Iterable[Any]) -> pl.DataFrame:
        """The outcome of every combination of some of `Setting`'s fields."""
        self.lab.tell(title)
        rows = []
        for values in product(*choices.values()):
            setting = Setting(**dict(zip(choices, values, strict=True)))
            outcome = self.run(setting)
            figures = {"accuracy": outcome.accuracy, "f1": outcome.f1}
            rows.append(setting._asdict() | figures | {"task": task_name(setting.task)})
        self._draws.clear()
        return pl.DataFrame(rows)

    def curve(self, method: str, task: tuple[str, str], seeds: range) -> Curve:
        """The ROC curve of all the seeds' targets together."""
        outcomes = [self.run(Setting(method, task, seed, ROC_BASE)) for seed in seeds]
        is_attack = np.concatenate([it.is_attack for it in outcomes])
        return Curve.of(is_attack, np.concatenate([it.score for it in outcomes]))

    def columns(self, family: str) -> list[str]:
        """From the one that best tells the family from normal rows, down."""
        if family not in self._columns:
            rows = self._draw(_SOURCE, family, seed=0, share=0.5, size=1900)
            self._columns[family] = by_information_gain(rows.X, rows.y)
        return self._columns[family]

    def run(self, setting: Setting) -> Outcome:
        if setting.method == DEFAULT_DETECTOR:  # it has no base learner
            setting = setting._replace(base="")
        if setting not in self._done:
            self._done[setting] = self._run(setting)
        return self._done[setting]

    def _draw(self, side: int, attack: str, seed: int, share: float, size: int) -> Rows:
        if (key := (side, attack, seed, share, size)) not in self._draws:
            rows = self._sides[side]
            labels = self._families[side] if attack in kdd.CLASSES else rows.y
            random = np.random.default_rng([seed, side])
            self._draws[key] = Rows(*draw(rows.X, labels, attack, random, share, size))
        return self._draws[key]

    def _run(self, it: Setting) -> Outcome:
        (known, new), side = it.task, _TEST_FILE if it.from_test_file else _TARGET
        source = self._draw(_SOURCE, known, it.seed, it.share, it.rows)
        target = self._draw(side, new, it.seed, it.share, it.rows)
        if it.own_columns:
            source = source.select(self.columns(known)[:SOURCE_COLUMNS])
            target = target.select(self.columns(new)[:TARGET_COLUMNS])
        if it.method == SORTED:
            source, target = (rows[np.argsort(rows.y, kind="stable")] for rows in (source, target))
        if it.method in _TRANSFER:
            done = trial(_transfer_model(it), source, target, X_target=target.X)
        else:
            target = _mapped_by_hand(target, source)
            done = trial(_plain_model(it), source, target)
        f1 = rates(done.confusion, "f1", [ATTACK])[0]
        is_plotted = it.base == ROC_BASE or it.method == DEFAULT_DETECTOR
        score = attack_scores(done.model, target.X, NORMAL) if is_plotted else None
        return Outcome(100 * done.confusion.accuracy, f1, target.y == ATTACK, score)


def _transfer_model(setting: Setting) -> Any:
    kind, fixed = _TRANSFER[setting.method]
    swept = {"n_components": setting.k, "beta": setting.beta}
    swept = {name: value for name, value in swept.items() if value is not None}
    return kind(BASES[setting.base], random_state=setting.seed, **fixed, **swept)


def _plain_model(setting: Setting) -> Any:
    if setting.method == DEFAULT_DETECTOR:
        return estimator("adaptive", setting.seed)
    return TableClassifier(BASES[setting.base], random_state=setting.seed)


def _mapped_by_hand(target: Rows, source: Rows) -> Rows:
    """The target in the source's columns, blank in those that it lacks."""
    X = target.X.match_to_schema(source.X.schema, missing_columns="insert", extra_columns="ignore")
    return Rows(X, target.y)
