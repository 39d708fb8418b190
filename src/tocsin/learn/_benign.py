"""Which of a data set's labels is the benign one."""

import warnings
from typing import Any

import numpy as np

from tocsin.errors import InputError, InputWarning


def sounds_benign(label: Any) -> bool:
    """Whether a label is `normal` or `benign`, in any case, or 0."""
    return label == 0 or str(label).strip().rstrip(".").lower() in ("normal", "benign", "0")


def find_benign(labels: list[Any], totals: np.ndarray, benign_label: Any) -> int:
    """The benign label's position, given each label's total weight and the user's choice or None.

    Where no one name settles it, the commonest label is taken, with a warning.
    """
    if benign_label is not None:
        if benign_label not in labels or not totals[labels.index(benign_label)]:
            raise InputError(f"benign_label: no row is labelled {benign_label!r}")
        return labels.index(benign_label)
    present = np.flatnonzero(totals).tolist()
    named = [at for at in present if sounds_benign(labels[at])]
    if len(named) == 1:
        return named[0]
    if len(present) == 1:
        raise InputError(
            f"y: has one class, {labels[present[0]]!r}; if it is benign, set benign_label"
        )
    commonest = max(named or present, key=totals.__getitem__)
    warnings.warn(
        f"y: cannot tell which label is benign, so taking {labels[commonest]!r}, "
        "the commonest; set benign_label",
        InputWarning,
        stacklevel=3,
    )
    return commonest
