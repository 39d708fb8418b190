"""How long a piece of work takes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Seconds:
    wall: float = 0.0
    cpu: float = 0.0  # of all threads; other work on the machine hardly moves it


@contextmanager
def timed() -> Iterator[Seconds]:
    """Give `Seconds` that are filled in when the block ends."""
    seconds, wall, cpu = Seconds(), time.perf_counter(), time.process_time()
    yield seconds
    seconds.wall, seconds.cpu = time.perf_counter() - wall, time.process_time() - cpu
