"""Accuracy against verdicts, with Tocsin's questions and with three other ways to choose them.

The learner is the same throughout: a detector that was saved and loaded, and so has no training
data. Questions come in tens from one half of the target; the other half is scored.

    python benchmarks/verdict_curves.py [--seeds 5] [--plot docs/verdict-curves.png]
"""

import argparse
import json
from collections import defaultdict

import numpy as np
import safetensors.numpy
from matplotlib.figure import Figure
from skactiveml.base import SkactivemlClassifier
from skactiveml.pool import Badge
from sklearn.metrics import f1_score

from tocsin.evaluation import datasets
from tocsin.kernels.detector import Detector
from tocsin.learn import AdaptiveDetector
from tocsin.text import markdown_table

BATCH = 10
SHOWN = (0, 10, 30, 50, 100, 200)


def tocsin(model, pool, unasked, rng):
    return model.query(pool, BATCH)


def random_choice(model, pool, unasked, rng):
    return rng.choice(unasked, BATCH, replace=False)


def least_margin(model, pool, unasked, rng):
    shares = np.sort(model.predict_proba(pool[unasked]))
    return unasked[np.argsort(shares[:, -1] - shares[:, -2], kind="stable")[:BATCH]]


class Given(SkactivemlClassifier):
    """Hands scikit-activeml the probabilities that the detector has already given."""

    def __init__(self, shares=None):
        super().__init__()
        self.shares = shares

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return self.shares


def badge(model, pool, unasked, rng):
    rows = pool[unasked]
    points = model.detector_.base.space.points(model.encoding_.transform(rows))
    strategy = Badge(random_state=int(rng.integers(2**31)))
    classifier, unlabelled = Given(model.predict_proba(rows)), np.full(len(rows), np.nan)
    return unasked[strategy.query(points, unlabelled, classifier, fit_clf=False, batch_size=BATCH)]


# Each line's name, how it chooses questions, and the share of its verdicts that are wrong.
LINES = {
    "Tocsin": (tocsin, 0),
    "Tocsin, one verdict in ten wrong": (tocsin, 0.1),
    "BADGE": (badge, 0),
    "Least margin": (least_margin, 0),
    "Random choice": (random_choice, 0),
}


def saved_and_loaded(model):
    state, arrays = model.detector_.to_state()
    stored = safetensors.numpy.save(arrays)
    return Detector.from_state(json.loads(json.dumps(state)), safetensors.numpy.load(stored))


def curve(detector, X, y, choose, wrong, verdicts, seed):
    """Accuracy after each batch, and the last macro-F1."""
    rng = np.random.default_rng(seed)
    asked_half, scored_half = np.array_split(rng.permutation(len(y)), 2)
    pool, answers, test, truth = X[asked_half], y[asked_half], X[scored_half], y[scored_half]
    model, unasked, classes = AdaptiveDetector.from_detector(detector), np.arange(len(pool)), set(y)
    accuracy = [model.score(test, truth)]
    for _ in range(verdicts // BATCH):
        rows = choose(model, pool, unasked, rng)
        given = answers[rows]
        for at in rng.choice(BATCH, round(wrong * BATCH), replace=False):
            given[at] = rng.choice(sorted(classes - {given[at]}))
        predicted = model.teach(pool[rows], given).predict(test)
        accuracy.append(np.mean(predicted == truth))
        unasked = np.setdiff1d(unasked, rows)
    return [*accuracy, f1_score(truth, predicted, average="macro")]


def tasks():
    """Yield a title, the source, the target and the number of verdicts."""
    source, target = (datasets.load("nsl-kdd", part) for part in ("train", "test"))
    yield "KDDTrain+ to KDDTest+, five classes", source, target, 200
    source, target = (
        (X, y.replace_strict({"benign": "benign"}, default="attack"))
        for X, y in map(datasets.load, ("cicids2017-improved", "cicids2018-improved"))
    )
    yield "CICIDS2017 to CSE-CIC-IDS2018, binary", source, target, 50


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", default="verdict-curves.png")
    options = parser.parse_args()

    figure = Figure(figsize=(11, 4), layout="constrained")
    for axes, (title, source, (X, y), verdicts) in zip(figure.subplots(1, 2), tasks(), strict=True):
        runs = defaultdict(list)
        for seed in range(options.seeds):
            detector = saved_and_loaded(AdaptiveDetector(random_state=seed).fit(*source))
            for name, line in LINES.items():
                runs[name].append(curve(detector, X, y.to_numpy(), *line, verdicts, seed))
        counts = np.arange(0, verdicts + 1, BATCH)
        shown = [count for count in SHOWN if count <= verdicts]
        table = []
        for name, results in runs.items():
            mean, spread = 100 * np.mean(results, axis=0), 100 * np.std(results, axis=0)
            cells = [f"{mean[n // BATCH]:.2f} ± {spread[n // BATCH]:.1f}" for n in shown]
            table.append([name, *cells, f"{mean[-1] / 100:.3f}"])
            axes.plot(counts, mean[:-1], "--" if LINES[name][1] else "-", label=name)
            axes.fill_between(counts, (mean - spread)[:-1], (mean + spread)[:-1], alpha=0.12)
        header = ["Questions", *map(str, shown), f"Macro-F1 at {verdicts}"]
        print(title, markdown_table(header, table), "", sep="\n", flush=True)
        axes.set(title=title, xlabel="Verdicts", ylabel="Accuracy (%)", ylim=(80, 100))
        axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(options.plot, dpi=100)


if __name__ == "__main__":
    main()
