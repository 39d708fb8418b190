"""Time and memory of each classifier on KDD Cup 99, with its 23 labels.

    python benchmarks/classifiers_scale.py [METHOD...]

Each method runs in a process of its own: it fits 494,021 rows and predicts 311,029. Times are CPU
seconds with the kernels compiled; memory is the process's peak, tables included. Growth is the
time to fit all the rows over that for a random tenth. KDD Cup 99 is mostly repeats, which are
merged, so growth is also given for KDDTrain+, which has none.
"""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from tocsin import read_table
from tocsin.learn import make_method

TABLES = Path(os.environ["TOCSIN_DATA"], "tables")
METHODS = (
    "nb id3 c45 acdt nbdtaid nbtree idnbc boosted-nb bagging pca-lda-bayes cirafid rafid "
    "knn svm mlp forest"
)


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def fit_all_and_a_tenth(model, X, y):
    tenth = np.random.default_rng(0).permutation(len(y))[: len(y) // 10]
    model.fit(X[tenth[:500]], y[tenth[:500]]).predict(X[:10])
    small = seconds(model.fit, X[tenth], y[tenth])
    whole = seconds(model.fit, X, y)
    return whole, whole / small


def measure(name):
    model = make_method(name, random_state=0)
    _, plain = fit_all_and_a_tenth(model, *read_table(TABLES / "nsl-kdd/KDDTrain+.txt.gz"))
    train = read_table(TABLES / "kdd99/kddcup.data_10_percent.gz")
    fit, growth = fit_all_and_a_tenth(model, *train)
    predict = seconds(model.predict, read_table(TABLES / "kdd99/corrected.gz")[0])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| `{name}` | {fit:.1f} | {predict:.1f} | {peak:,.0f} | {growth:.0f} | {plain:.0f} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        measure(sys.argv[2])
    else:
        print("| Method | Fit, s | Predict, s | Peak, MB | Growth | Growth on KDDTrain+ |")
        print("|---|--:|--:|--:|--:|--:|", flush=True)
        for name in sys.argv[1:] or METHODS.split():
            subprocess.run([sys.executable, __file__, "--here", name], check=True)
