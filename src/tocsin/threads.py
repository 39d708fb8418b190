"""Overlapping two stages of work."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar, cast

T = TypeVar("T")


def one_ahead(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """Make each item in a thread while the one before it is being used. No item may be None."""
    with closing(items), ThreadPoolExecutor(1) as pool:
        # The first may take all of the input to make, and a thread could not be interrupted.
        ready = [next(items, None)]
        while ready[0] is not None:
            coming = pool.submit(next, items, None)
            # With no name here for it, the item is freed as soon as its user has done with it.
            yield cast(T, ready.pop())
            ready.append(coming.result())
