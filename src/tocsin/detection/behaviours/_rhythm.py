"""How alike, and how evenly spaced, a group's last few flows are."""

import numpy as np

from tocsin.features.timeline import Group, Timeline
from tocsin.kernels import windows
from tocsin.kernels.windows import Mask, Numbers


class Rhythm:
    """Measures the `length` flows up to each chosen flow. All other flows measure 0."""

    def __init__(
        self, flows: Timeline, by: Group, length: int, chosen: Mask, longest_gap: float
    ) -> None:
        self._flows, self._length = flows, length
        self._previous = flows.previous(by)
        self._previous[flows["end"] - flows["end"][self._previous] > longest_gap] = -1
        self._ends = np.flatnonzero(chosen).astype(np.int32)

    def narrow(self, chosen: Mask) -> None:
        self._ends = self._ends[chosen[self._ends]]

    def typical(self, column: str, tolerance: float = 0.0) -> tuple[Numbers, Numbers]:
        """The column's median, and the share of values within a relative tolerance of it."""
        return self._measure(self._flows[column], self._length, tolerance)

    def gaps(self, tolerance: float) -> tuple[Numbers, Numbers]:
        """The same for the time from each start to the next."""
        start = self._flows["start"]
        gaps = np.where(self._previous >= 0, np.abs(start - start[self._previous]), np.inf)
        return self._measure(gaps, self._length - 1, tolerance)

    def _measure(self, values: Numbers, length: int, tolerance: float) -> tuple[Numbers, Numbers]:
        medians, shares = np.zeros((2, len(values)))
        medians[self._ends], shares[self._ends] = windows.typical(
            self._previous, values, self._ends, length, tolerance
        )
        return medians, shares
