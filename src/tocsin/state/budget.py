"""Making room: the busiest sources and targets give up rows, so that they cannot hide the rest."""

import numpy as np
from numpy.typing import NDArray

from tocsin.features.timeline import SERVER, SOURCE, Timeline
from tocsin.kernels.arrays import Mask, Numbers

_HALVINGS = 40


def within_budget(channels: Timeline, cost: NDArray[np.float64], budget: float) -> Mask:
    """Which rows to keep. Each source, and each service that is a target, gets an equal share."""
    crowd: Numbers = np.maximum(channels.overall(SOURCE, cost), channels.overall(SERVER, cost))
    # A row's place in its crowd goes by its key, so the same rows go whenever they came.
    place = crowd * (channels["series"] / 2.0**64)
    fits, too_much = 0.0, float(place.max())
    for _ in range(_HALVINGS):
        share = (fits + too_much) / 2
        if cost.sum(where=place < share) <= budget:
            fits = share
        else:
            too_much = share
    return place < fits
