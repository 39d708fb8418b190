"""Numba refuses to work where it has nowhere to keep what it compiles."""

import atexit
import os
from pathlib import Path


def ensure_compile_cache() -> None:
    """With a read-only install and no home to write to, compile for this run only."""
    if "NUMBA_CACHE_DIR" in os.environ or os.access(Path(__file__).parent, os.W_OK):
        return
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    existing = next(
        it for it in (cache.absolute(), *cache.absolute().parents) if os.access(it, os.F_OK)
    )
    if not os.access(existing, os.W_OK):
        import tempfile

        folder = tempfile.TemporaryDirectory(prefix="tocsin-")
        atexit.register(folder.cleanup)
        os.environ["NUMBA_CACHE_DIR"] = folder.name
