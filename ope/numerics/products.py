"""A dot product for where the order of its sum does not matter."""

import numpy as np

from ope.numerics import lanes
from ope.numerics.arrays import Floats
from ope.numerics.compiled import in_lanes
from ope.numerics.lanes import LANES


def quick_dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@in_lanes(quick_dot, float, float)
def _quick_dot(first: Floats, second: Floats) -> float:
    sums, whole = lanes.zeros(), len(first) & -LANES
    for at in range(0, whole, LANES):
        sums = lanes.add_product(sums, lanes.load(first, at), lanes.load(second, at))
    total = lanes.total(sums)
    for i in range(np.uint64(whole), np.uint64(len(first))):
        total += first[i] * second[i]
    return total
