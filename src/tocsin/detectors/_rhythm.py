"""How alike, and how evenly spaced, a channel's last few flows are."""

import numpy as np
from numpy.typing import NDArray

from tocsin.features.timeline import CHANNEL, HOUR, MINUTE, Group, Timeline
from tocsin.kernels import windows
from tocsin.kernels.arrays import Numbers, read_only
from tocsin.state.seen import MOST_SENSORS

# A sensor whose clock is off by more than this shows each connection a second time.
LARGEST_CLOCK_ERROR = 5 * MINUTE


def one_per_connection(timings: Timeline) -> Timeline:
    """Leave out the records that only repeat a connection from the same port.

    They carry on one that an active time-out has cut, or come from a sensor with a wrong clock.
    """
    timings["client_port"] = timings["src_port"].astype(np.uint64)
    connection = (*CHANNEL, "client_port")
    previous = timings.previous(connection)
    gap = timings["time"] - timings["time"].take(previous)
    resumed = timings["unfinished"].take(previous) & (
        gap - timings["duration"] < np.where(timings["tcp"], HOUR, MINUTE)
    )
    # A client that fails tries again, and one that keeps to a port uses it many times.
    echo = (gap <= LARGEST_CLOCK_ERROR) & (timings["src_port"] > 0) & ~timings["failed"]
    echo &= timings.overall(connection) <= MOST_SENSORS
    return timings.where((previous < 0) | ~(resumed | echo))


class Rhythm:
    """Measures a channel's `length` timings up to each of the positions `at`.

    A measurement is a row of medians and then, for each tolerance, a row with the share of values
    that are that near to the median, relatively. With too few flows in a run, all are 0.
    """

    def __init__(self, timings: Timeline, by: Group, longest_pause: float) -> None:
        previous, end = timings.previous(by), timings["time"]
        # A run begins with its channel's first flow, and anew after a longer pause.
        self.begins = (previous < 0) | (end - end.take(previous) > longest_pause)
        start = end - timings["duration"]
        # Most of the gaps in a row of several flows are next to nothing.
        self._gaps = np.abs(start - start.take(previous)) * (timings["flows"] == 1)
        previous[self.begins], self._gaps[self.begins] = -1, np.inf
        self._previous = previous

    def typical(
        self, values: Numbers, at: NDArray[np.intp], length: int, *tolerances: float
    ) -> Numbers:
        values = read_only(values.astype(np.float64, copy=False))
        return windows.typical(
            self._previous, values, at.astype(np.uint32), length, np.array(tolerances, np.float64)
        )

    def gaps(self, at: NDArray[np.intp], length: int, *tolerances: float) -> Numbers:
        """Measure the time from each start to the next."""
        return self.typical(self._gaps, at, length - 1, *tolerances)
