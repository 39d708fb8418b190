"""The default detector's speed on NSL-KDD rows, beside three tree ensembles at their defaults.

All are given the same numeric matrix. CPU time counts every thread.

    python benchmarks/detector_speed.py
"""

import numpy as np
from common import fastest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from tocsin.evaluation import datasets
from tocsin.kernels.encoding import Encoding
from tocsin.learn import AdaptiveDetector
from tocsin.text import markdown_table

ROWS = 200_000
POOL = 100_000


def cells(seconds, scale=1):
    return f"{scale * seconds.wall:.2f}", f"{scale * seconds.cpu:.2f}"


def main():
    (X, y), (X_test, y_test) = (datasets.load("nsl-kdd", part) for part in ("train", "test"))
    drawn = np.random.default_rng(0).integers(len(X_test), size=ROWS)
    frame, answers = X_test[drawn], y_test[drawn]
    encoding = Encoding.fit(X)
    train, test = encoding.transform(X), encoding.transform(frame)
    labels, codes = np.unique(y.to_numpy(), return_inverse=True)
    per_million = 1e6 / ROWS

    AdaptiveDetector().fit(X[:1000], y[:1000]).predict(X[:10])  # compiles, or loads the cache
    contenders = {
        "AdaptiveDetector": AdaptiveDetector(labels.tolist().index("normal")),
        "Random forest": RandomForestClassifier(),
        "LightGBM": LGBMClassifier(verbose=-1),
        "XGBoost": XGBClassifier(),
    }
    rows = []
    for name, model in contenders.items():
        fit = fastest(model.fit, train, codes)
        predict = fastest(model.predict, test, repeats=3)
        rows.append([name, *cells(fit), *cells(predict, per_million)])
    header = ["Model", "Fit (s)", "CPU s", "Predict a million rows (s)", "CPU s"]
    print(markdown_table(header, rows), end="\n\n")

    model = AdaptiveDetector().fit(X, y)
    base, verdicts = model.detector_, (frame[:200], answers[:200])

    def next_batch():
        AdaptiveDetector.from_detector(base).teach(*verdicts).query(frame[:POOL])

    steps = {"`assess`, a million rows with text": fastest(model.assess, frame, repeats=3)}
    steps["The same after 200 verdicts"] = fastest(model.teach(*verdicts).assess, frame, repeats=3)
    rows = [[name, *cells(seconds, per_million)] for name, seconds in steps.items()]
    rows.append(
        [f"`teach` 200 verdicts, `query` {POOL:,} rows", *cells(fastest(next_batch, repeats=3))]
    )
    print(markdown_table(["Step", "Seconds", "CPU s"], rows))


if __name__ == "__main__":
    main()
