"""Time and memory of each classifier on KDD Cup 99, with its 23 labels.

    python benchmarks/classifiers_scale.py [METHOD...]

Each method runs in a process of its own: it fits 494,021 rows and predicts 311,029. Times are CPU
seconds with the kernels compiled, and a fit is the best of three; memory is the process's peak,
tables included. Growth is the time to fit all the rows over that for a random tenth. KDD Cup 99 is
mostly repeats, which are merged, so growth is also given for KDDTrain+, which has none.
"""

from functools import partial

import numpy as np
from classifiers_accuracy import METHODS
from common import fastest, peak_megabytes, run_apart

from tocsin.evaluation import datasets
from tocsin.learn import make_method

HEADER = ("Method", "Fit, s", "Predict, s", "Peak, MB", "Growth", "Growth on KDDTrain+")


def fit_all_and_a_tenth(model, name):
    """The seconds to fit a data set's training file, and those over the seconds for a tenth."""
    X, y = datasets.load(name, "train", families=False)
    tenth = np.random.default_rng(0).permutation(len(y))[: len(y) // 10]
    model.fit(X[tenth[:500]], y[tenth[:500]]).predict(X[:10])  # loads the compiled kernels
    small = fastest(model.fit, X[tenth], y[tenth], repeats=3).cpu
    whole = fastest(model.fit, X, y, repeats=3).cpu
    return whole, whole / small


def measure(name):
    model = make_method(name, random_state=0)
    _, plain = fit_all_and_a_tenth(model, "nsl-kdd")
    fit, growth = fit_all_and_a_tenth(model, "kdd99")
    predict = fastest(model.predict, datasets.load("kdd99", "test")[0]).cpu
    peak = f"{peak_megabytes():,.0f}"
    return f"`{name}`", f"{fit:.1f}", f"{predict:.1f}", peak, f"{growth:.0f}", f"{plain:.0f}"


if __name__ == "__main__":
    run_apart({name: partial(measure, name) for name in METHODS}, HEADER)
