"""Compiling with Numba, which is slow to import, no sooner than it is needed."""

from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile a function, or load it from the cache, when Python first calls it.

    What another kernel calls needs Numba's own decorator.
    """

    @cache
    def compiled() -> Callable[_Arguments, _Result]:
        from numba import njit

        return njit(cache=True, nogil=True)(function)

    @wraps(function)
    def call(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        return compiled()(*arguments, **named)

    return call
