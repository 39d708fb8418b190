"""Asking for a verdict with one keystroke."""

import sys
from collections.abc import Callable, Iterable

import typer

from tocsin.cli._console import say
from tocsin.cli._files import write_lines
from tocsin.errors import InputError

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
