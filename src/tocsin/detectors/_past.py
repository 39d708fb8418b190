"""What the detectors that go by a host's own past share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tocsin.detectors._base import HIGH, MEDIUM
from tocsin.kernels.arrays import Numbers

_WELL_KNOWN_HOURS = 24


def departure_level(hours_watched: Numbers) -> NDArray[Any]:
    # Until a host has been watched for a day, what is new may be its nightly job.
    return np.where(hours_watched >= _WELL_KNOWN_HOURS, HIGH, MEDIUM)
