"""How an evaluation is to be run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tocsin.detection.record import SEVERITIES
from tocsin.errors import InputError

#: Each protocol, and how a report describes it.
PROTOCOLS = {
    "given": "The given test data",
    "stratified": "Stratified split",
    "time": "Trained on the earlier rows, tested on the later",
    "family": "Each attack family left out in turn",
    "network": "Each network left out in turn",
}

_USUAL_STOPS = (0, 10, 20, 50, 100, 200, 500, 1000)


@dataclass(frozen=True)
class Plan:
    """The keyword options of `evaluate` and `evaluate_inputs`.

    Parameters
    ----------
    protocol : one of `PROTOCOLS`
        By default "given" if there is test data or nothing to train, and otherwise "stratified".
    test_size : the share of rows held out by "stratified" and "time"; of benign rows, by "family"
    folds : cross-validate over this many stratified folds, in place of one split
    verdicts : also show what up to this many verdicts on the test traffic gain
    seeds, seed : how many times to repeat it all, and the first seed. A seed draws the split and
        replaces every `random_state` of an estimator.
    benign_label : if it is not benign, normal or 0. By default a method's own is adopted.
    families : group labels by one of `families.SCHEMES`, by a mapping, or into "binary"
    budget : the false-alarm rate at which `detection_at_budget` is read
    distinct : keep one copy of each labelled row, and no training copy of a given test row
    shuffle_labels : the control. Copies keep a common label, so whatever beats chance is a leak.
    prepare : whether to encode text, fill gaps and scale numbers for an estimator, as
        `TableClassifier` does. By default that is done where X has text or gaps, unless the
        estimator is one of Tocsin's or holds a Pipeline.
    behaviours : on flows, whether the detectors judge beside the model, as in `tocsin detect`
    severity : on flows, the least severity that counts as flagged
    """

    protocol: str | None = None
    test_size: float = 0.3
    folds: int | None = None
    verdicts: int = 0
    seeds: int = 3
    seed: int = 0
    benign_label: Any = None
    families: str | Mapping[Any, str] | None = None
    budget: float = 0.01
    distinct: bool = False
    shuffle_labels: bool = False
    prepare: bool | None = None
    behaviours: bool = True
    severity: str = "low"

    def __post_init__(self) -> None:
        rules = {
            "protocol": (self.protocol in (None, *PROTOCOLS), f"one of {', '.join(PROTOCOLS)}"),
            "severity": (self.severity in SEVERITIES, f"one of {', '.join(SEVERITIES)}"),
            "test_size": (0 < self.test_size < 1, "between 0 and 1"),
            "budget": (0 <= self.budget < 1, "a rate from 0 up to 1"),
            "folds": (self.folds is None or self.folds >= 2, "2 or more"),
            "verdicts": (self.verdicts >= 0, "0 or more"),
            "seeds": (self.seeds >= 1, "1 or more"),
            "seed": (0 <= self.seed < 2**31, "from 0 up to 2**31"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise InputError(f"{name}: must be {wanted}, not {getattr(self, name)!r}")
        if self.severity != "low" and not self.behaviours:
            raise InputError("severity: a model without the detectors gives none")

    @property
    def stops(self) -> list[int]:
        """The numbers of verdicts after which a method is scored."""
        return [count for count in _USUAL_STOPS if count < self.verdicts] + [self.verdicts]
