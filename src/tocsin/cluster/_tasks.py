"""Handing work to Dask in our own order of urgency."""

import heapq
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any

from tocsin.errors import InputError
from tocsin.memory import tune_allocators

TIMEOUT = 120.0  # seconds to wait while the cluster has no worker


@dataclass(order=True)
class _Task:
    urgency: int
    number: int
    call: tuple[Any, ...] = field(compare=False)
    then: Callable[[Any], None] | None = field(compare=False)
    owner: object = field(compare=False)
    abandoned: bool = field(default=False, compare=False)


class Tasks:
    """Submits no more tasks than there are threads, so that inputs are finished in order."""

    def __init__(self, client: Any, name: str) -> None:
        self._client, self._name = client, name
        self._waiting: list[_Task] = []
        self._running: dict[Any, _Task] = {}
        self._ended: SimpleQueue[Any] = SimpleQueue()
        self._numbers = count()
        self._threads, self._counted, self._staffed = 0, float("-inf"), time.monotonic()

    @property
    def threads(self) -> int:
        """How many tasks the cluster can run at once, which changes as workers come and go."""
        now = time.monotonic()
        if now - self._counted > 2 or not self._threads:
            if self._client.status != "running":
                raise InputError(f"{self._name}: the connection to the scheduler was lost")
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
            self._threads, self._counted = sum(it["nthreads"] for it in workers), now
            if self._threads:
                self._staffed = now
            elif now - self._staffed > TIMEOUT:
                raise InputError(f"{self._name}: has had no worker for {TIMEOUT:.0f} seconds")
        return self._threads

    def add(
        self,
        urgency: int,
        function: Callable[..., Any],
        *arguments: Any,
        then: Callable[[Any], None] | None = None,
        owner: object = None,
    ) -> None:
        """Queue a call. The lowest urgency goes first, and `then` gets the result, in `turn`."""
        task = _Task(urgency, next(self._numbers), (function, *arguments), then, owner)
        heapq.heappush(self._waiting, task)

    def abandon(self, owner: object) -> None:
        """Drop an owner's tasks. Those that are running end unheard, even if they fail."""
        self._waiting = sorted(it for it in self._waiting if it.owner is not owner)
        for task in self._running.values():
            if task.owner is owner:
                task.abandoned = True

    def run(self, until: Callable[[], bool] = lambda: False) -> None:
        """Work until the condition holds or nothing is left."""
        while (self._waiting or self._running) and not until():
            self.turn(timeout=0.5)

    def turn(self, timeout: float = 0.0) -> None:
        """Fill the free threads, and deal with a task that has ended, if one has."""
        self._fill()
        with suppress(Empty):
            self._conclude(self._ended.get(timeout=timeout))
            self._fill()

    def cancel(self) -> None:
        if self._running and self._client.status == "running":
            self._client.cancel(list(self._running))

    def _fill(self) -> None:
        threads = self.threads
        while self._waiting and len(self._running) < threads:
            task = heapq.heappop(self._waiting)
            key = f"{task.call[0].__name__}-{os.urandom(16).hex()}"
            future = self._client.submit(_Call(task.call), key=key, priority=-task.urgency)
            self._running[future] = task
            future.add_done_callback(self._ended.put)

    def _conclude(self, future: Any) -> None:
        from distributed import CancelledError, KilledWorker

        task = self._running.pop(future)
        if task.abandoned:
            return
        try:
            result = future.result()
        except KilledWorker:
            cause = "one task has killed worker after worker; they may be short of memory"
            raise InputError(f"{self._name}: {cause}") from None
        except CancelledError:
            raise InputError(f"{self._name}: the scheduler was lost, or dropped a task") from None
        if isinstance(result, InputError):
            raise result
        if task.then:
            task.then(result)


@dataclass
class _Call:
    """Keeps Dask from searching the arguments, and from logging bad input as a crash."""

    call: tuple[Any, ...]

    def __call__(self) -> Any:
        _tune_allocator()
        function, *arguments = self.call
        try:
            return function(*arguments)
        except InputError as error:
            return error


@cache
def _tune_allocator() -> None:
    # Dask has glibc give back each freed array, and mapping them anew takes a third of our time.
    tune_allocators(megabytes=32)
