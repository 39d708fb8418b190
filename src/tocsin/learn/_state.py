"""Fitted estimators as JSON and plain arrays, and back, without pickle.

An estimator needs no code of its own if its attributes are arrays, JSON values, lists, tuples or
dicts of these, Tocsin dataclasses or named tuples, or other such estimators. Two rules:

- Arrays that index memory in a Numba kernel belong in a dataclass whose `__post_init__` raises
  ValueError if they are inconsistent, because kernels check no bounds.
- A class whose fitted form holds rows that it was trained on sets `keeps_training_rows = True`.
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from tocsin import learn
from tocsin.errors import InputError
from tocsin.learn._plain import LEARNERS, check_learner, chosen_settings, to_plain

_OWN_PACKAGES = ("tocsin.learn.", "tocsin.kernels.")
_SEQUENCES = {"list": list, "tuple": tuple}
_NUMERIC_KINDS = "biuf"


def to_state(estimator: Any) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return a strict-JSON description of an estimator, and the numeric arrays that it names."""
    arrays: dict[str, np.ndarray] = {}
    return _encode(estimator, arrays), arrays


def from_state(state: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Any:
    """Rebuild what `to_state` described. Only Tocsin's classes and listed learners are built."""
    try:
        estimator = _decode(state, arrays)
    except (
        ArithmeticError,
        AttributeError,
        ImportError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"model: damaged, or from another version ({error})") from error
    if not hasattr(estimator, "get_params"):
        raise InputError("model: holds no estimator")
    return estimator


def check_saveable(estimator: Any) -> None:
    """Refuse an estimator that could not be saved, before time is spent on fitting it."""
    to_state(estimator)


def keeps_training_rows(estimator: Any) -> bool:
    """Whether the saved form of a fitted estimator holds training rows, as kNN and SVMs do."""
    return any(getattr(part, "keeps_training_rows", False) for part in _parts(estimator))


def _parts(value: Any) -> Iterator[Any]:
    value = to_plain(value)
    yield value
    if _is_own(type(value)):
        value = _attributes(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)


def _is_own(cls: Any) -> bool:
    return (
        isinstance(cls, type)
        and cls.__module__.startswith(_OWN_PACKAGES)
        and (
            issubclass(cls, BaseEstimator)
            or dataclasses.is_dataclass(cls)
            or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
        )
    )


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    return vars(value)


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    def each(items: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _encode(item, arrays) for name, item in items.items()}

    value = to_plain(value)
    cls = type(value)
    if isinstance(value, np.generic):
        return {"type": "scalar", "dtype": value.dtype.str, "value": _encode(value.item(), arrays)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        return _encode_array(value, arrays)
    if cls in _SEQUENCES.values():
        return {"type": cls.__name__, "items": [_encode(item, arrays) for item in value]}
    if cls is dict:
        pairs = [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]
        return {"type": "dict", "items": pairs}
    if cls is np.random.RandomState:
        return {"type": "random", "state": _encode(value.get_state(), arrays)}
    if LEARNERS.get(cls.__name__) is cls:
        check_learner(value)
        return {
            "type": "learner",
            "class": cls.__name__,
            "parameters": each(chosen_settings(value)),
        }
    if _is_own(cls):
        # A public name outlives a move between private modules.
        public = cls.__name__ in learn.__all__ and getattr(learn, cls.__name__) is cls
        module = learn.__name__ if public else cls.__module__
        name = f"{module}.{cls.__name__}"
        return {"type": "object", "class": name, "attributes": each(_attributes(value))}
    raise InputError(
        f"{cls.__name__}: cannot be saved; base learners that can are Tocsin's own and "
        + ", ".join(LEARNERS)
    )


def _encode_array(array: np.ndarray, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    if array.dtype.kind in _NUMERIC_KINDS:
        key = f"array{len(arrays)}"
        arrays[key] = np.asarray(array, order="C")
        return {"type": "array", "key": key}
    if array.dtype.kind not in "OU":
        raise InputError(f"{array.dtype}: arrays of this type cannot be saved")
    return {
        "type": "text" if array.dtype.kind == "U" else "objects",
        "shape": list(array.shape),
        "items": [_encode(item, arrays) for item in array.ravel().tolist()],
    }


def _decode(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    def each(items: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _decode(item, arrays) for name, item in items.items()}

    match node:
        case None | bool() | int() | float() | str():
            return node
        case {"type": "float", "value": text}:
            return float(text)
        case {"type": "scalar", "dtype": dtype, "value": value}:
            if np.dtype(dtype).kind not in _NUMERIC_KINDS + "U":
                raise ValueError(f"a scalar of type {dtype!r}")
            return np.dtype(dtype).type(_decode(value, arrays))
        case {"type": "array", "key": key}:
            # A copy, since partial_fit writes to its arrays and a file's may be read-only.
            return np.array(arrays[key], order="C")
        case {"type": "text" | "objects" as kind, "shape": shape, "items": items}:
            values = np.fromiter((_decode(item, arrays) for item in items), dtype=object)
            return values.astype(str if kind == "text" else object).reshape(shape)
        case {"type": "list" | "tuple" as kind, "items": items}:
            return _SEQUENCES[kind](_decode(item, arrays) for item in items)
        case {"type": "dict", "items": pairs}:
            return {_decode(key, arrays): _decode(item, arrays) for key, item in pairs}
        case {"type": "random", "state": state}:
            return _random_state(*_decode(state, arrays))
        case {"type": "learner", "class": name, "parameters": parameters}:
            return LEARNERS[name](**each(parameters))
        case {"type": "object", "class": str(name), "attributes": attributes}:
            return _build(_own_class(name), each(attributes))
    raise ValueError("an entry of unknown kind")


def _random_state(name: str, key: np.ndarray, position: int, spare: int, normal: float) -> Any:
    # NumPy reads key[position] without checking it.
    if not 0 <= position <= len(key) == 624:
        raise ValueError("a random state that points outside itself")
    random = np.random.RandomState()
    random.set_state((name, key, position, spare, normal))
    return random


def _own_class(name: str) -> type:
    module, _, attribute = name.rpartition(".")
    if name.startswith(_OWN_PACKAGES) and _is_own(cls := getattr(import_module(module), attribute)):
        return cls
    raise ValueError(f"{name!r} is not a class that a model may hold")


def _build(cls: Any, attributes: dict[str, Any]) -> Any:
    if dataclasses.is_dataclass(cls) or issubclass(cls, tuple):
        return cls(**attributes)
    if shadowed := [name for name in attributes if callable(getattr(cls, name, None))]:
        raise ValueError(f"{shadowed[0]!r} would replace a method of {cls.__name__}")
    built = cls.__new__(cls)
    vars(built).update(attributes)
    return built
