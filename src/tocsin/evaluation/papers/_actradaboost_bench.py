"""Runs ACTrAdaBoost and its baselines as the paper does: a detector for each class."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.svm import SVC

from tocsin.evaluation.metrics import Confusion
from tocsin.evaluation.papers._actradaboost_data import Domains
from tocsin.evaluation.papers._lab import Lab
from tocsin.evaluation.papers._rows import Rows
from tocsin.evaluation.papers._trials import Trial, confuse, estimator, rates, trial
from tocsin.evaluation.papers.findings import AS_PRINTED, DEFAULT_DETECTOR, LEAKY, OURS
from tocsin.evaluation.timing import timed
from tocsin.learn import ACTrAdaBoost, BatSVM, TableClassifier, TrAdaBoost

PROPOSED = "ACTrAdaBoost"
BASELINES = ["TrAdaBoost", "SVMt", "SVM"]
TUNED = "SVM, tuned"
UNAIDED = "ours, no label from the test file"
RESUBSTITUTED = f"{LEAKY}: scored on its labelled target"
BOOSTED_RUNS = [(PROPOSED, OURS), (PROPOSED, AS_PRINTED), ("TrAdaBoost", OURS)]
RUNS = [*BOOSTED_RUNS, ("SVMt", OURS), ("SVM", OURS), (TUNED, OURS)]
PRINTED_STEPS = {"loss": "zero-one", "source_weight": 1.0, "scaling": "minmax"}
#: The paper's CR, FR and MR.
RATES = ("detection_rate", "false_alarm_rate", "miss_rate")
LABELLED_ROWS, LABELLED_SHARE = 500, 1 / 3
_OTHER = "other"


class Task(NamedTuple):
    source: Rows
    labelled: Rows  # of the target
    test: Rows
    seed: int

    @classmethod
    def draw(cls, lab: Lab, domains: Domains, seed: int) -> "Task":
        # These are 2% of KDD Cup 99's files, the share that the paper states for DARPA 1998.
        source_rows, test_rows = lab.size((9880, 6220), (1500, 1500))
        labelled, test = domains.target.split(1 - LABELLED_SHARE, seed)
        return cls(
            domains.source.thinned(source_rows, seed),
            labelled.thinned(lab.size(LABELLED_ROWS, 200), seed),
            test.thinned(test_rows, seed),
            seed,
        )

    def one_against_rest(self, label: str) -> "Task":
        def relabelled(rows: Rows) -> Rows:
            return Rows(rows.X, np.where(rows.y == label, label, _OTHER))

        source, labelled, test = map(relabelled, (self.source, self.labelled, self.test))
        return Task(source, labelled, test, self.seed)


def compare(lab: Lab, title: str, tasks: list[Task], classes: list[str]) -> pl.DataFrame:
    """A row for each run, class and seed: RATES, the seconds of training, and labels asked for."""
    rows = []
    for task in tasks:
        for label in classes:
            lab.tell(f"{title}, {label}, seed {task.seed + 1} of {len(tasks)}")
            pair = task.one_against_rest(label)
            for method, steps in RUNS:
                model, confusion, seconds, _ = _trial(method, steps, pair)
                asked = getattr(model, "n_queries_", None)
                rows.append(_row(method, steps, label, task, confusion, seconds, asked))
                if (method, steps) == (PROPOSED, OURS):
                    seen = confuse(pair.labelled.y, model.predict(pair.labelled.X))
                    rows.append(_row(method, RESUBSTITUTED, label, task, seen))
        with timed() as fitting:
            detector = estimator("adaptive", task.seed).fit(task.source.X, task.source.y)
            detector.teach(task.labelled.X, task.labelled.y)
        seconds = fitting.cpu / len(classes)
        confusion = confuse(task.test.y, detector.predict(task.test.X))
        rows += [_row(DEFAULT_DETECTOR, OURS, it, task, confusion, seconds) for it in classes]
    return pl.DataFrame(rows, infer_schema_length=None)


def unaided(lab: Lab, tasks: list[Task], classes: list[str]) -> pl.DataFrame:
    """As `compare`, for ACTrAdaBoost with a labelled target that comes from the source's file."""
    rows = []
    for task in tasks:
        lab.tell(f"no label from the test file, seed {task.seed + 1} of {len(tasks)}")
        spare = task.source.split(1 - LABELLED_SHARE, task.seed)[0]
        labelled = spare.thinned(len(task.labelled), task.seed)
        for label in (it for it in classes if labelled.count(it)):
            pair = task._replace(labelled=labelled).one_against_rest(label)
            rows.append(
                _row(PROPOSED, UNAIDED, label, task, _trial(PROPOSED, OURS, pair).confusion)
            )
    return pl.DataFrame(rows)


def convergence(lab: Lab, tasks: list[Task]) -> pl.DataFrame:
    """The error in telling attack from normal after each round of boosting."""
    rows = []
    for task in tasks:
        lab.tell(f"convergence, seed {task.seed + 1} of {len(tasks)}")
        source, labelled, test = (it.binary() for it in (task.source, task.labelled, task.test))
        for method, steps in BOOSTED_RUNS:
            model = _booster(method, steps, task.seed).set_params(n_estimators=lab.size(15, 8))
            model.fit(source.X, source.y, labelled.X, labelled.y)
            rows += [
                [method, steps, task.seed, at, 100 * np.mean(predicted != test.y)]
                for at, predicted in enumerate(model.staged_predict(test.X), 1)
            ]
    return pl.DataFrame(rows, ["method", "steps", "seed", "round", "error"], orient="row")


def _booster(method: str, steps: str, seed: int) -> Any:
    model = ACTrAdaBoost() if method == PROPOSED else TrAdaBoost(max_source_rows=None)
    return model.set_params(random_state=seed, **(PRINTED_STEPS if steps == AS_PRINTED else {}))


def _trial(method: str, steps: str, task: Task) -> Trial:
    if method == TUNED:
        return trial(BatSVM(random_state=task.seed), task.labelled, task.test)
    if method in ("SVM", "SVMt"):
        train = task.labelled if method == "SVM" else task.source + task.labelled
        return trial(TableClassifier(SVC()), train, task.test)
    target: dict[str, Any] = {"X_target": task.labelled.X, "y_target": task.labelled.y}
    return trial(_booster(method, steps, task.seed), task.source, task.test, **target)


def _row(
    method: str,
    steps: str,
    label: str,
    task: Task,
    confusion: Confusion,
    seconds: float | None = None,
    asked: int | None = None,
) -> dict[str, Any]:
    figures = {it: float(rates(confusion, it, [label])[0]) for it in RATES}
    which = {"method": method, "steps": steps, "class": label, "seed": task.seed}
    return which | figures | {"seconds": seconds, "asked": asked}
