"""Time and peak memory of the transfer methods beside their peers, each in a fresh process.

Needs skada. Name cases as arguments to run only those; `svc` takes about a minute.
"""

from functools import cache

import numpy as np
from common import nsl_kdd, peak_megabytes, run_apart
from scipy.optimize import Bounds, minimize
from sklearn.metrics.pairwise import rbf_kernel
from transfer_tasks import binary, pooled_svm, split_test_file

from tocsin.evaluation.timing import timed
from tocsin.learn import ACTrAdaBoost, CeHTL, mmd_weights
from tocsin.learn._dense import scale_gamma
from tocsin.learn._transfer.domains import Domains


def with_cost(work):
    """The result, and the cost so far: what follows, such as scoring, is not counted."""
    with timed() as seconds:
        result = work()
    return result, (f"{seconds.wall:.2f}", f"{seconds.cpu:.2f}", f"{peak_megabytes():.0f}")


def sample(part, rows):
    X, families = nsl_kdd(part)
    drawn = np.random.default_rng(0).choice(len(X), rows, replace=rows > len(X))
    return X[drawn], binary(families[drawn])


@cache
def dense_task(source_rows=5000):
    domains = Domains.of(sample("train", source_rows)[0], sample("test", 1000)[0])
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
    weights, cost = with_cost(lambda: mmd_weights(source, target, gamma=gamma, max_weight=upper))
    return f"mmd_weights, 5,000 x 1,000, bound {upper}", *cost, against_optimum(weights, upper)


def mmd_wide():
    return mmd(1000)


def mmd_large():
    source, target, gamma = dense_task(125_973)
    weights, cost = with_cost(lambda: mmd_weights(source, target, gamma=gamma))
    return "mmd_weights, 125,973 x 1,000", *cost, f"{np.mean(weights > 0):.0%} of rows kept"


def skada():
    from skada import KMMReweightAdapter

    source, target, gamma = dense_task()
    rows, sides = np.vstack([source, target]), np.repeat([1, -2], [len(source), len(target)])
    peer, cost = with_cost(lambda: KMMReweightAdapter(gamma=gamma).fit(rows, sample_domain=sides))
    signed = np.append(peer.source_weights_ / len(source), np.full(len(target), -1 / len(target)))
    reached = f"MMD² {signed @ rbf_kernel(rows, gamma=gamma) @ signed:.6f}"
    return "skada KMMReweightAdapter, 5,000 x 1,000, bound 1000", *cost, reached


def labelled_task(name, fit):
    (X, families), (test, test_families) = nsl_kdd("train"), nsl_kdd("test")
    y, truth, (known, rest) = binary(families), binary(test_families), split_test_file(0)
    model, cost = with_cost(lambda: fit(X, y, test[known], truth[known]))
    return name, *cost, f"{model.score(test[rest], truth[rest]):.1%} accurate"


def actradaboost():
    return labelled_task("ACTrAdaBoost, 125,973 + 200 rows", ACTrAdaBoost(random_state=0).fit)


def svc():
    return labelled_task("scikit-learn SVC, the same rows pooled", pooled_svm)


def cehtl():
    source, (target, truth) = sample("train", 100_000), sample("test", 100_000)
    model, cost = with_cost(lambda: CeHTL(random_state=0).fit(*source, target))
    return "CeHTL, 100,000 rows a side", *cost, f"{model.score(target, truth):.1%} accurate"


CASES = {f.__name__: f for f in (mmd, mmd_wide, skada, mmd_large, actradaboost, svc, cehtl)}

if __name__ == "__main__":
    run_apart(CASES, ("Case", "Wall s", "CPU s", "Peak MB", "Result"))
