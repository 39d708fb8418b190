"""A network intrusion detector that learns a network from a few verdicts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tocsin._compile_cache import ensure_compile_cache
from tocsin.errors import InputError, InputWarning

if TYPE_CHECKING:
    from tocsin.api import detect
    from tocsin.flows import read_flows, read_records, read_table

__all__ = ["InputError", "InputWarning", "detect", "read_flows", "read_records", "read_table"]

# Loaded on first use, so that `tocsin --help` waits for neither Polars nor Numba.
_HOMES = {"detect": "tocsin.api"} | dict.fromkeys(
    ("read_flows", "read_records", "read_table"), "tocsin.flows"
)

ensure_compile_cache()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tocsin' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
