"""Text from logs, made harmless in a terminal and in a Markdown table."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Spell out characters that could drive a terminal, hide text or reverse it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def markdown_row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(printable(str(it)).replace("|", "\\|") for it in cells) + " |"


def markdown_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join([markdown_row(header), "|" + "---|" * len(header), *map(markdown_row, rows)])
