"""Overlapping two stages of work."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar, cast

T = TypeVar("T")


def one_ahead(items: Generator[T, None, None]) -> Iterator[T]:
    """Make each item in a thread while the one before it is being used. No item may be None."""
    with closing(items), ThreadPoolExecutor(1) as pool:
        coming = deque([pool.submit(next, items, None)])
        while coming[0].result() is not None:
            coming.append(pool.submit(next, items, None))
            # With no name here for it, the item is freed as soon as its user has done with it.
            yield cast(T, coming.popleft().result())
