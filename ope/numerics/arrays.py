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


def aligned(array: NDArray[Any]) -> NDArray[Any]:
    """A copy that starts on a cache line, so that no vector load straddles two."""
    room = np.empty(array.nbytes + 64, dtype=np.uint8)
    twin = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % 64)
    twin[...] = array
    return twin
