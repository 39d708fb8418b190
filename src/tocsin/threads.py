"""Overlapping work, which NumPy, Numba and Polars do without Python's lock."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar, cast

T = TypeVar("T")

_THREADS = min(os.cpu_count() or 1, 4)  # each has working arrays of its own


def one_ahead(items: Generator[T, None, None], depth: int = 1) -> Generator[T, None, None]:
    """Make the next item, or few, in a thread while one is being used. No item may be None."""
    with closing(items), ThreadPoolExecutor(1) as pool:
        # The first may take all of the input to make, and a thread could not be interrupted.
        ready = [next(items, None)]
        coming = deque(pool.submit(next, items, None) for _ in range(depth - 1))
        try:
            while ready[0] is not None:
                coming.append(pool.submit(next, items, None))
                # With no name here for it, the item is freed as soon as its user has done with it.
                yield cast(T, ready.pop())
                ready.append(coming.popleft().result())
        finally:
            pool.shutdown(cancel_futures=True)


def side_by_side(work: Callable[..., T], *arguments: Iterable[Any]) -> Iterator[T]:
    """As `map`, with the next few results being made in threads."""
    with ThreadPoolExecutor(_THREADS) as pool:
        coming: deque[Future[T]] = deque()
        for given in zip(*arguments, strict=True):
            coming.append(pool.submit(work, *given))
            if len(coming) > _THREADS:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
