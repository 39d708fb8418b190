"""Text from logs, made harmless."""


def printable(text: str) -> str:
    """Spell out characters that could drive a terminal, hide text or reverse it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
