"""Text from logs, made harmless."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Spell out characters that could drive a terminal, hide text or reverse it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Iterable[object]) -> str:
        return "| " + " | ".join(printable(str(it)).replace("|", "\\|") for it in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])
