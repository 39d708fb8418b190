"""scikit-learn estimators: the default detector, the published methods and their baselines."""

from importlib import import_module
from typing import Any

# Each public name and its module. They load on first use, so that listing the methods waits for
# neither scikit-learn nor Numba.
_HOMES = {
    "AdaptiveDetector": "_adaptive",
    "DEFAULT_METHOD": "_methods",
    "METHODS": "_methods",
    "Method": "_methods",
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
