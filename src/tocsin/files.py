"""Writing a file so that a failure leaves the old one whole."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tocsin.errors import InputError


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Give a path to write to, which takes the place of `path` if the block succeeds."""
    path = Path(path)
    if path.exists() and not path.is_file():  # a device or a pipe
        yield path
        return
    path = path.resolve()
    draft = path.with_name(f".{secrets.token_hex(4)}-{path.name}")
    try:
        draft.touch(path.stat().st_mode & 0o777 if path.exists() else 0o666)
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def replace_section(path: str | Path, name: str, text: str) -> None:
    """Put generated text between a page's `<!-- name:start -->` and `<!-- name:end -->`."""
    path = Path(path)
    start, end = f"<!-- {name}:start -->", f"<!-- {name}:end -->"
    page = path.read_text(encoding="utf-8") if path.exists() else ""
    if start not in page and end not in page:
        page += f"\n{start}{end}\n"
    before, _, rest = page.partition(start)
    if end not in rest:
        raise InputError(f"{path}: has only one of {start} and {end}")
    with replacing(path) as draft:
        after = rest.partition(end)[2]
        draft.write_text(f"{before}{start}\n{text.strip()}\n{end}{after}", encoding="utf-8")
