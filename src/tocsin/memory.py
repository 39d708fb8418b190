"""How much freed memory the allocators keep. Fresh pages are slow, but hoarded ones add up."""

import ctypes
import os
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h


def tune_allocators(*, megabytes: int, milliseconds: int | None = None) -> None:
    """Keep one pool each: NumPy's for blocks up to this size, and Polars' for this long.

    It is too late for Polars once that has been imported.
    """
    if milliseconds is not None:
        options = f"narenas:1,dirty_decay_ms:{milliseconds},muzzy_decay_ms:0"
        os.environ["_RJEM_MALLOC_CONF"] = options
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_ARENA_MAX, 1)
        mallopt(_MMAP_THRESHOLD, megabytes << 20)
        mallopt(_TRIM_THRESHOLD, 2 * megabytes << 20)


def release_free_memory() -> None:
    """Give back what NumPy has freed, which glibc would keep for blocks of the same sizes."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
