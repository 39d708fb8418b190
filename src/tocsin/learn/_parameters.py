"""Checks of the estimators' parameters, and their seeds."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from tocsin.errors import InputError


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    """Refuse a parameter that is none of `choices`."""
    if value not in choices:
        raise InputError(f"{name}: must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_count(name: str, value: Any, least: int = 1, *, optional: bool = False) -> None:
    """Refuse a parameter that is not a whole number of at least `least`."""
    if not ((optional and value is None) or (isinstance(value, Integral) and int(value) >= least)):
        raise InputError(f"{name}: must be a whole number from {least} up, not {value!r}")


def check_range(name: str, value: Any, low: float, high: float, *, above: bool = False) -> None:
    """Refuse a parameter outside `low` to `high`, or at `low` if it must be `above` that."""
    if not (isinstance(value, Real) and low <= float(value) <= high) or (above and value == low):
        limits = f"{'above' if above else 'at least'} {low}"
        limits += f" and at most {high}" if high < np.inf else ""
        raise InputError(f"{name}: must be a number {limits}, not {value!r}")


def draw_seed(random_state: Any) -> int:
    """A seed for a stream of random numbers that nothing else draws from."""
    return int(check_random_state(random_state).randint(2**31 - 1))
