"""Which of the default detector's classes each verdict means."""

from numbers import Real
from typing import Any

import numpy as np

from tocsin.errors import InputError
from tocsin.kernels.tables import is_missing
from tocsin.learn._benign import label_key, sounds_benign

ATTACK = "attack"


def read_verdicts(verdicts: Any, n_rows: int, labels: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The label that each distinct verdict gives, and each row's place among those.

    `labels` are the known ones, benign first. None stands for an attack of no stated family.
    """
    distinct, places = _distinct(verdicts, n_rows)
    # Of several spellings, a known label's is kept, or else the first in sorted order.
    spellings = {label_key(label): label for label in reversed(labels)}
    for name in sorted(verdict.strip() for verdict in distinct if isinstance(verdict, str)):
        spellings.setdefault(label_key(name), name)
    return [_meaning(verdict, labels, spellings) for verdict in distinct], places


def _distinct(verdicts: Any, n_rows: int) -> tuple[list[Any], np.ndarray]:
    """Without sorting, since words may stand among numbers."""
    given = np.asarray(verdicts, dtype=object)
    if given.shape != (n_rows,):
        raise InputError(f"verdicts: has {given.size} values for {n_rows} rows")
    place_of: dict[Any, int] = {}
    places = np.array([place_of.setdefault(verdict, len(place_of)) for verdict in given.tolist()])
    if any(map(is_missing, place_of)):
        raise InputError("verdicts: some are missing")
    return [it.item() if isinstance(it, np.generic) else it for it in place_of], places


def _meaning(verdict: Any, labels: list[Any], spellings: dict[str, Any]) -> Any:
    if verdict in labels:
        return labels[labels.index(verdict)]
    benign = labels[0]
    if sounds_benign(verdict):
        return benign
    if label_key(verdict) == ATTACK:
        return None
    kind = type(benign)
    if isinstance(benign, str):
        if isinstance(verdict, str) and verdict.strip():
            return spellings[label_key(verdict)]
    elif isinstance(verdict, Real) and np.isfinite(float(verdict)) and kind(verdict) == verdict:
        return kind(verdict)
    raise InputError(f"verdicts: {verdict!r} is not a label like {benign!r}")
