"""scikit-learn estimators: the default detector, the published methods and their baselines."""

from importlib import import_module
from typing import Any

# Each public name and its module. They load on first use, so that listing the methods waits for
# neither scikit-learn nor Numba.
_HOMES = {
    "ACDT": "_decision_trees",
    "AdaptiveDetector": "_adaptive",
    "AdaptiveNBTree": "_bayes_trees",
    "AttributeWeighter": "_decision_trees",
    "BoostedNB": "_naive_bayes",
    "C45": "_decision_trees",
    "CIRAFID": "_cirafid",
    "DEFAULT_METHOD": "_methods",
    "HybridBagging": "_bagging",
    "ID3": "_decision_trees",
    "IDNBC": "_naive_bayes",
    "ImmuneSampler": "_immune_sampler",
    "METHODS": "_methods",
    "Method": "_methods",
    "NBDTAID": "_bayes_trees",
    "NaiveBayes": "_naive_bayes",
    "PCALDABayes": "_pca_lda",
    "TableClassifier": "_baselines",
    "check_saveable": "_state",
    "from_state": "_state",
    "keeps_training_rows": "_state",
    "make_method": "_methods",
    "to_state": "_state",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
