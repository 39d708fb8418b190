"""Asking at the prompt for the labels that an active transfer method wants."""

from collections.abc import Sequence

from tocsin.cli._prompt import QUIT, SKIP, ask
from tocsin.detection.training import Examples, find_benign_label
from tocsin.flows import BENIGN
from tocsin.outputs.terminal import wrapped
from tocsin.site.verdicts import ATTACK, interpret


class SourceOracle:
    """Labels the rows of an unlabelled source that a method asks about."""

    def __init__(self, source: Examples, target: Examples) -> None:
        self._source, self._target = source, target
        self.answered = 0

    def __call__(self, positions: Sequence[int]) -> list[str | None]:
        known = self._target.labels.drop_nulls().unique().sort().to_list()
        benign = find_benign_label(self._target, None)
        attacks = [label for label in known if label != benign]
        names = {BENIGN: benign, ATTACK: attacks[0] if len(attacks) == 1 else ATTACK}
        labels: list[str | None] = []
        for position in map(int, positions):
            row = self._source.features.row(position, named=True)
            values = ", ".join(f"{name}={value}" for name, value in row.items() if value)
            card = [f"Row {position} of {self._source.name} (zeros left out)", *wrapped(values)]
            answer = ask(card, lambda text: interpret(text, known, benign), can_undo=False)
            if answer == QUIT:
                break
            labels.append(None if answer == SKIP else names.get(answer, answer))
            self.answered += answer != SKIP
        return labels
