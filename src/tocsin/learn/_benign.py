"""Which of a data set's labels is the benign one, and which spellings mean the same."""

import warnings
from typing import Any

import numpy as np

from tocsin.errors import InputError, InputWarning
from tocsin.kernels.encoding import WHOLE_NUMBER

_BENIGN_NAMES = ("benign", "normal", "0")  # the surest first


def label_key(label: Any) -> str:
    """What a label's spellings share, whatever their case, outer spaces or `.0`."""
    text = str(label).strip().lower()
    return whole[1] if (whole := WHOLE_NUMBER.fullmatch(text)) else text


def sounds_benign(label: Any) -> bool:
    """Whether a label is `normal` or `benign`, in any case, or 0."""
    return label == 0 or _word(label) in _BENIGN_NAMES


def benign_spellings(labels: list[str], given: str | None = None) -> list[str]:
    """The labels that spell `given`, or else the surest of the usual names that any does spell."""
    for name in [_word(given)] if given else _BENIGN_NAMES:
        if spellings := [label for label in labels if _word(label) == name]:
            return spellings
    return []


def doubt_about_zero(labels: list[Any]) -> str | None:
    """A warning for classes that are only numbered: an encoder gives 0 to the first by name."""
    keys = {label_key(label) for label in labels}
    if len(keys) > 2 and "0" in keys and all(map(WHOLE_NUMBER.fullmatch, keys)):
        return f"class 0 of {len(keys)} numbered classes is taken for the benign one"
    return None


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
        if doubt := doubt_about_zero([labels[at] for at in present]):
            warnings.warn(f"y: {doubt}; set benign_label", InputWarning, stacklevel=3)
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


def _word(label: Any) -> str:
    return label_key(label).rstrip(".")  # KDD Cup 99's labels end in a full stop
