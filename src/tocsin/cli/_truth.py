"""The --truth options, which `flows`, `train` and `evaluate` share."""

from pathlib import Path
from typing import TYPE_CHECKING

from tocsin.cli._console import say
from tocsin.cli._options import Rest
from tocsin.errors import InputError

if TYPE_CHECKING:
    from tocsin.flows.truth import Truth


def open_truth(paths: list[Path] | None, zone: str | None, rest: Rest | None) -> "Truth | None":
    if not paths:
        if zone or rest:
            raise InputError(f"--truth-{'zone' if zone else 'rest'}: needs a --truth")
        return None
    from tocsin.flows.truth import read_truth

    return read_truth(paths, zone=zone, rest=rest.value if rest else None)


def account_for_truth(truth: "Truth | None") -> None:
    """Once the flows are read, refuse a truth that fitted none, or say what it did."""
    if truth:
        truth.check()
        for note in truth.notes():
            say(note)
