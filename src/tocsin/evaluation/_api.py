"""Evaluation from Python. The command line opens its inputs here too."""

import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tocsin.detection.settings import Settings
from tocsin.errors import InputError, InputWarning
from tocsin.evaluation._contenders import BUILT_IN, Contender, as_contenders
from tocsin.evaluation._data import Data
from tocsin.evaluation._reading import Reading
from tocsin.evaluation._results import Evaluation
from tocsin.evaluation._run import run
from tocsin.evaluation.plan import Plan
from tocsin.flows import Paths
from tocsin.flows.truth import Truth, read_truth
from tocsin.learn import DEFAULT_METHOD

# Messages are written for the command line. These are its options' names in Python.
_KEYWORDS = {
    "--benign": "benign_label=",
    "--distinct": "distinct=True",
    "--families kdd": 'families="kdd"',
    "--time row": 'time="row"',
    **{f"--{it}": f"{it}=" for it in ("families", "label", "test", "time", "truth", "verdicts")},
}
_FLAG = re.compile(rf"(?<= )({'|'.join(_KEYWORDS)})\b")


def evaluate(
    methods: Any,
    X: Any,
    y: Any,
    *,
    test: tuple[Any, Any] | None = None,
    times: Any = None,
    networks: Any = None,
    **options: Any,
) -> Evaluation:
    """Compare methods on a labelled table.

    Parameters
    ----------
    methods : a scikit-learn classifier or outlier detector, a name in `learn.METHODS`, or the
        `Path` of a saved model; or a list of those, or a mapping from names to them.
        Estimators are cloned, so whatever they had learnt is not used.
    X, y : NumPy, pandas or Polars. Rows whose label is missing are left out.
    test : the test data's X and y
    times, networks : each row's, for the "time" and "network" protocols
    **options : see `Plan`

    Each of the result's `warnings` is also told in an `InputWarning`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> found = evaluate(LogisticRegression(), X, np.where(X.sum(1) > 0, "attack", "benign"))
    >>> found["LogisticRegression"].metrics["auc"] > 0.99
    True
    """
    sides = [Data.of("X", X, y, times, networks)]
    if test is not None:
        sides.append(Data.of("test", *test))
    with _errors_for_python():
        return _warned(run(as_contenders(methods), sides, Plan(**options)))


def evaluate_inputs(
    inputs: Paths,
    methods: Any = None,
    *,
    test: Paths | None = None,
    label: str | None = None,
    truth: Truth | Paths | None = None,
    flows: bool = False,
    keep: Collection[str] = (),
    time: str | None = None,
    local: str | Iterable[str] = (),
    **options: Any,
) -> Evaluation:
    """Compare methods on labelled files, as `tocsin evaluate` does. Flows go through the pipeline.

    Parameters
    ----------
    inputs, test : files or folders. For the "network" protocol, each of `inputs` is a network.
    methods : as for `evaluate`, and "built-in" for the built-in model. That is the default on
        flows, unless there is a `test` or a protocol to train for; otherwise it is "adaptive".
    label : the label column, if its name is unusual
    truth : what `read_truth` gives or takes, to label flows by
    flows : read a CICFlowMeter or NF-* file as flows and not as a table
    keep : a table's identifiers to make features of
    time : a table's column of times, or "row" if its rows are in order of time. It makes
        "time" the default protocol.
    local : the local networks
    **options : see `Plan`
    """
    if time and not options.get("protocol"):
        options["protocol"] = "time"
    plan = Plan(**options)
    chosen = [] if methods is None else as_contenders(methods)
    labeller = truth if truth is None or isinstance(truth, Truth) else read_truth(truth)
    with _errors_for_python():
        reading = open_for_evaluation(
            inputs,
            test,
            chosen,
            plan,
            label=label,
            flows=flows or bool(truth),
            keep=keep,
            time=time,
        )
        sides = reading.read(Settings().overridden(local=local), labeller)
        for opened in reading.opened:
            opened.warn()
        if labeller:
            labeller.check()
        return _warned(run(chosen or default_contenders(sides, plan), sides, plan))


def open_for_evaluation(
    inputs: Paths,
    test: Paths | None,
    contenders: list[Contender],
    plan: Plan,
    *,
    label: str | None,
    flows: bool,
    keep: Collection[str],
    time: str | None,
) -> Reading:
    """Open inputs as the kind that the saved models take, with the identifiers that they keep."""
    saved = [contender.model.about for contender in contenders if contender.model]
    return Reading(
        inputs,
        test,
        label=label,
        prefer="flows" if flows or any(it.kind == "flows" for it in saved) else "table",
        keep=[*keep, *(name for about in saved for name in about.kept)],
        time=time,
        needs_times=plan.protocol == "time",
        by_network=plan.protocol == "network",
    )


def default_contenders(sides: list[Data], plan: Plan) -> list[Contender]:
    trains = len(sides) > 1 or plan.protocol not in (None, "given") or plan.folds
    return as_contenders(BUILT_IN if sides[0].traffic and not trains else DEFAULT_METHOD)


def _for_python(message: str) -> str:
    return _FLAG.sub(lambda flag: f"`{_KEYWORDS[flag[0]]}`", message)


@contextmanager
def _errors_for_python() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (_for_python(str(error)),)
        raise


def _warned(found: Evaluation) -> Evaluation:
    found.warnings = [*map(_for_python, found.warnings)]
    found.notes = [*map(_for_python, found.notes)]
    for message in (*found.warnings, *(f"{name}: {cause}" for name, cause in found.failed.items())):
        warnings.warn(message, InputWarning, stacklevel=3)
    return found
