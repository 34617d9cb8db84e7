"""LinUCB's indices in single precision, which halves the work, and only rules actions out.

With u = 2⁻²⁴ and d inputs, rounding moves xᵀθ by at most (d + 3)·u·|θ|·|x|, and α·|Sx| by at most
(1.5·d + 7)·u·α·|S|·|x|. The Frobenius norm |S| starts at √(d / ridge), and only falls. An action
whose index is further below the highest than twice the sum of these cannot be the best.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ope.numerics import lanes
from ope.numerics.arrays import Floats, Mask
from ope.numerics.compiled import inline
from ope.numerics.lanes import LANES, PAIR
from ope.numerics.products import quick_dot
from ope.policies.linear.disjoint import Inputs, Models
from ope.policies.linear.ridge import predict_pair
from ope.policies.protocol import Decision


class Screen(NamedTuple):
    x: Floats  # with room for a last vector; this and the indices are singles
    indices: Floats
    longest: Floats  # one number: the largest |θ| so far
    root: float  # the bound on |S|
    tried: Mask  # the other actions' models are all alike


def new_screen(models: Models, ridge: float) -> Screen:
    size, single = len(models.inputs.x), np.float32
    x: Any = np.ones(size + LANES, single)
    indices: Any = np.zeros(len(models.means), single)
    tried = np.zeros(len(models.widths), dtype=bool)
    return Screen(x, indices, np.zeros(1), math.sqrt(size / ridge), tried)


@inline
def widen(screen: Screen, theta: Floats) -> None:
    screen.longest[0] = max(screen.longest[0], math.sqrt(quick_dot(theta, theta)))


@inline
def _place(inputs: Inputs, context: Floats, x: Floats) -> float:
    """Standardise the context into x, and return a bound on |x|."""
    squares = lanes.zeros()
    for i in range(0, len(context), LANES):
        at, some = inputs.context_at + i, lanes.first(len(context) - i)
        centred = lanes.load_some(context, i, some) - lanes.load_some(inputs.center, at, some)
        scaled = centred * lanes.load_some(inputs.inverse_scale, at, some)
        lanes.store_singles(x, at, scaled)
        squares = lanes.add_product(squares, scaled, scaled)
    return math.sqrt(1 + lanes.total(squares))


@inline
def shortlist(
    screen: Screen, models: Models, alpha: float, decision: Decision, out: Floats
) -> bool:
    """Share 1 among the actions that may be the best on offer, and say if they surely are."""
    x, indices = screen.x[: len(models.inputs.x)], screen.indices
    available, size = decision.available, len(out)
    length = _place(models.inputs, decision.context, x)
    highest = lowest = lanes.spread_pair(indices, -math.inf)
    for at in range(0, size, PAIR):
        block = at // PAIR
        mean, variance = predict_pair(models.woven_widths, models.woven_thetas, x, block)
        index = lanes.add_scaled(mean, lanes.sqrt(variance), alpha)
        lanes.store(indices, at, index)
        highest = lanes.larger(highest, lanes.where(_true(available, at), index, lowest))
    # The added 1s cover underflow, and nothing overflows unless the margin is past 1.
    reach = screen.longest[0] + (alpha + 1) * (screen.root + 1)
    margin = (len(x) + 5) * 2.0**-22 * reach * length
    least = lanes.spread_pair(indices, lanes.highest(highest) - margin if margin < 1 else -math.inf)
    count = tried = 0
    for at in range(0, size, PAIR):
        kept = _true(available, at) & ~lanes.below(lanes.load_pair(indices, at), least)
        count, tried = count + lanes.count(kept), tried | kept & _true(screen.tried, at)
        for half in (at, at + LANES):
            marks = lanes.where(kept >> (half - at), lanes.spread(1.0), lanes.zeros())
            lanes.store_some(out, half, lanes.first(max(size - half, 0)), marks)
    if count == 1:
        return True
    share = 1 / count
    for action in range(size):
        out[action] *= share
    return not tried


@inline
def _true(mask: Mask, at: int) -> Any:
    """The lanes of a pair in which it is true."""
    left = len(mask) - at
    if left >= PAIR:
        return lanes.true_at(mask, at, -1) | lanes.true_at(mask, at + LANES, -1) << LANES
    low = lanes.true_at(mask, at, lanes.first(left))
    return low | lanes.true_at(mask, at + LANES, lanes.first(max(left - LANES, 0))) << LANES
