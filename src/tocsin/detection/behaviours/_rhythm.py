"""How alike, and how evenly spaced, a channel's last few flows are."""

import numpy as np
from numpy.typing import NDArray

from tocsin.detection.behaviours._base import CHANNEL
from tocsin.features.timeline import Timeline
from tocsin.kernels import windows
from tocsin.kernels.arrays import Numbers, read_only


class Rhythm:
    """Measures a channel's `length` flows up to each of the positions `at`.

    A measurement is a row of medians and then, for each tolerance, a row with the share of values
    that are that near to the median, relatively. With too few flows in a run, all are 0.
    """

    def __init__(self, flows: Timeline, longest_pause: float) -> None:
        self._flows = flows
        previous, end, start = flows.previous(CHANNEL), flows["end"], flows["start"]
        # A run begins with its channel's first flow, and anew after a longer pause.
        self.begins = (previous < 0) | (end - end.take(previous) > longest_pause)
        self._gaps = np.abs(start - start.take(previous))
        previous[self.begins], self._gaps[self.begins] = -1, np.inf
        self._previous = previous

    def typical(
        self, column: str, at: NDArray[np.intp], length: int, *tolerances: float
    ) -> Numbers:
        return self._measure(self._flows[column], at, length, tolerances)

    def gaps(self, at: NDArray[np.intp], length: int, *tolerances: float) -> Numbers:
        """Measure the time from each start to the next."""
        return self._measure(self._gaps, at, length - 1, tolerances)

    def _measure(
        self, values: Numbers, at: NDArray[np.intp], length: int, tolerances: tuple[float, ...]
    ) -> Numbers:
        values = read_only(values)
        return windows.typical(
            self._previous, values, at.astype(np.uint32), length, np.array(tolerances, np.float64)
        )
