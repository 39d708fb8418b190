"""The kinds of array that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Positions = NDArray[np.int32]  # -1 for none
Labels = NDArray[np.uint32]  # as indices, unsigned numbers spare Numba a test for negative ones
Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]


def read_only(values: Any) -> NDArray[Any]:
    """Polars lends read-only arrays, and Numba would compile a kernel once for each kind."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view
