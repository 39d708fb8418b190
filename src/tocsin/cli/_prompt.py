"""Asking for a verdict with one keystroke."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import typer

from tocsin.cli._console import say
from tocsin.cli._files import write_lines
from tocsin.errors import InputError

if TYPE_CHECKING:
    from tocsin.detection.training import Examples

SKIP, UNDO, QUIT = "s", "u", "q"

_KEYS = "[b]enign  [a]ttack  [f]amily...  [s]kip  [u]ndo  [q]uit"


def ask(
    card: Iterable[str], interpret: Callable[[str], str | None], *, can_undo: bool = True
) -> str:
    """Show a question and return a verdict, SKIP, UNDO or QUIT. Piped answers take a line each."""
    write_lines(["", *card])
    while True:
        print(f"  {_KEYS if can_undo else _KEYS.replace('[u]ndo  ', '')} > ", end="", flush=True)
        try:
            key = _read_key()
            if key in (SKIP, QUIT) or (key == UNDO and can_undo):
                return key
            if key == "f":
                key = input("  Family: ")
            elif len(key) < 2 and key not in ("a", "b"):
                continue
            return interpret(key) or SKIP
        except (EOFError, KeyboardInterrupt):
            print()
            return QUIT
        except InputError as error:
            say(f"  {error}")


def _read_key() -> str:
    key = typer.getchar()[:1].lower() if sys.stdin.isatty() else input().strip()
    print(key if key.isprintable() else "")
    return key.lower() if len(key) == 1 else key


class SourceOracle:
    """Labels the rows of an unlabelled source that a method asks about."""

    def __init__(self, source: "Examples", target: "Examples") -> None:
        self._source, self._target = source, target
        self.answered = 0

    def __call__(self, positions: Sequence[int]) -> list[str | None]:
        from tocsin.detection.training import find_benign_label
        from tocsin.flows import BENIGN
        from tocsin.outputs.terminal import wrapped
        from tocsin.site.verdicts import ATTACK, interpret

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
