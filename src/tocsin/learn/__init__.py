"""scikit-learn estimators: the default detector, the published methods and their baselines."""

from importlib import import_module
from typing import Any

# Each public name and its module. They load on first use, so that listing the methods waits for
# neither scikit-learn nor Numba.
_HOMES = {
    "ACDT": "_decision_trees",
    "ACTrAdaBoost": "_transfer.active",
    "AdaptiveDetector": "_adaptive",
    "AdaptiveNBTree": "_bayes_trees",
    "AttributeWeighter": "_decision_trees",
    "BatSVM": "_transfer.bat",
    "BoostedNB": "_naive_bayes",
    "C45": "_decision_trees",
    "CIRAFID": "_cirafid",
    "CORAL": "_transfer.alignment",
    "CeHTL": "_transfer.hetl",
    "DEFAULT_METHOD": "_methods",
    "HeMap": "_transfer.hetl",
    "HeTL": "_transfer.hetl",
    "HybridBagging": "_bagging",
    "ID3": "_decision_trees",
    "IDNBC": "_naive_bayes",
    "ImmuneSampler": "_immune_sampler",
    "METHODS": "_methods",
    "Method": "_methods",
    "NBDTAID": "_bayes_trees",
    "NaiveBayes": "_naive_bayes",
    "PCALDABayes": "_pca_lda",
    "TCA": "_transfer.alignment",
    "TableClassifier": "_baselines",
    "TrAdaBoost": "_transfer.boosting",
    "check_saveable": "_state",
    "from_state": "_state",
    "keeps_training_rows": "_state",
    "make_method": "_methods",
    "mmd_weights": "_transfer.mmd",
    "to_state": "_state",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
