"""Writing files so that a failure leaves the old one whole, and nothing else behind."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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


def temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """One that only its owner can read. On Windows a file still open must not fail a run."""
    return tempfile.TemporaryDirectory(prefix="tocsin-", ignore_cleanup_errors=True)
