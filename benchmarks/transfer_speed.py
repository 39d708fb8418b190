"""Time and peak memory of the transfer methods beside their peers, each in a fresh process.

Needs skada. Name cases as arguments to run only those; `svc` takes about a minute.
"""

import subprocess
import sys
import time
from functools import cache

import numpy as np
import polars as pl
from scipy.optimize import Bounds, minimize
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC
from transfer_tasks import binary, nsl_kdd, print_header, print_row, split_test_file

from tocsin.learn import ACTrAdaBoost, CeHTL, TableClassifier, mmd_weights
from tocsin.learn._dense import scale_gamma
from tocsin.learn._transfer.domains import Domains


def timed(work):
    """The result, and the cost so far: what follows, such as scoring, is not counted."""
    import resource  # not on Windows

    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result, (f"{wall:.2f}", f"{cpu:.2f}", peak >> (20 if sys.platform == "darwin" else 10))


def sample(name, rows):
    X, families = nsl_kdd(name)
    chosen = np.random.default_rng(0).choice(len(X), rows, replace=rows > len(X))
    return X[chosen], binary(families[chosen])


@cache
def dense_task(source_rows=5000):
    domains = Domains.of(sample("KDDTrain+", source_rows)[0], sample("KDDTest+", 1000)[0])
    source, target = (side.astype(np.float64) for side in domains.in_shared_view()[1:])
    return source, target, scale_gamma(np.vstack([source, target]))


def against_optimum(weights, upper):
    """How far above L-BFGS-B's optimum of the dense programme these weights are."""
    source, target, gamma = dense_task()
    n, kernel = len(source), rbf_kernel(source, gamma=gamma)
    pull = n * rbf_kernel(source, target, gamma=gamma).mean(axis=1)
    constant = n**2 * rbf_kernel(target, gamma=gamma).mean()

    def discrepancy(w):
        slope = kernel @ w - pull
        return w @ (slope - pull) + constant, 2 * slope

    best = minimize(discrepancy, np.ones(n), jac=True, bounds=Bounds(0, upper), tol=1e-8).fun
    ours = discrepancy(weights)[0]
    return (
        f"MMD² {ours / n**2:.6f}, {ours / best - 1:+.2%} on the optimum; "
        f"{(ours - best) / (constant - best):+.4%} without the constant term"
    )


def mmd(upper=1):
    source, target, gamma = dense_task()
    mmd_weights(source[:9], target[:9])  # loads the compiled kernel
    weights, cost = timed(lambda: mmd_weights(source, target, gamma=gamma, max_weight=upper))
    print_row(f"mmd_weights, 5,000 x 1,000, bound {upper}", *cost, against_optimum(weights, upper))


def mmd_wide():
    mmd(1000)


def mmd_large():
    source, target, gamma = dense_task(125_973)
    weights, cost = timed(lambda: mmd_weights(source, target, gamma=gamma))
    print_row("mmd_weights, 125,973 x 1,000", *cost, f"{np.mean(weights > 0):.0%} of rows kept")


def skada():
    from skada import KMMReweightAdapter

    source, target, gamma = dense_task()
    rows, sides = np.vstack([source, target]), np.repeat([1, -2], [len(source), len(target)])
    peer, cost = timed(lambda: KMMReweightAdapter(gamma=gamma).fit(rows, sample_domain=sides))
    signed = np.append(peer.source_weights_ / len(source), np.full(len(target), -1 / len(target)))
    reached = f"MMD² {signed @ rbf_kernel(rows, gamma=gamma) @ signed:.6f}"
    print_row("skada KMMReweightAdapter, 5,000 x 1,000, bound 1000", *cost, reached)


def labelled_task(name, fit):
    (X, families), (test, test_families) = nsl_kdd("KDDTrain+"), nsl_kdd("KDDTest+")
    y, truth, (known, rest) = binary(families), binary(test_families), split_test_file(0)
    model, cost = timed(lambda: fit(X, y, test[known], truth[known]))
    print_row(name, *cost, f"{model.score(test[rest], truth[rest]):.1%} accurate")


def actradaboost():
    labelled_task("ACTrAdaBoost, 125,973 + 200 rows", ACTrAdaBoost(random_state=0).fit)


def svc():
    def fit(X, y, target, labels):
        pooled = pl.concat([X, target], how="vertical_relaxed")
        return TableClassifier(SVC()).fit(pooled, np.concatenate([y, labels]))

    labelled_task("scikit-learn SVC, the same rows pooled", fit)


def cehtl():
    source, (target, truth) = sample("KDDTrain+", 100_000), sample("KDDTest+", 100_000)
    model, cost = timed(lambda: CeHTL(random_state=0).fit(*source, target))
    print_row("CeHTL, 100,000 rows a side", *cost, f"{model.score(target, truth):.1%} accurate")


CASES = {f.__name__: f for f in (mmd, mmd_wide, skada, mmd_large, actradaboost, svc, cehtl)}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        CASES[sys.argv[2]]()
    else:
        print_header("Fitting", "Case", "Wall s", "CPU s", "Peak MB", "Result")
        for case in sys.argv[1:] or CASES:
            subprocess.run([sys.executable, __file__, "--child", case], check=True)
