"""Names for the array types that pass between packages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]
Counts = NDArray[np.int64]
Mask = NDArray[np.bool_]


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous view that cannot be written. numba compiles apart for each such difference."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
