"""Data sets, protocols, metrics and the papers' experiments."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tocsin.evaluation._api import evaluate, evaluate_inputs
    from tocsin.evaluation._results import Evaluation, Result
    from tocsin.evaluation.plan import Plan

__all__ = ["Evaluation", "Plan", "Result", "evaluate", "evaluate_inputs"]

# Loaded on first use, so that the metrics and the data sets do not wait for the pipeline.
_HOMES = {
    "Evaluation": "_results",
    "Plan": "plan",
    "Result": "_results",
    "evaluate": "_api",
    "evaluate_inputs": "_api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
