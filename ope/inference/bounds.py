"""Intervals for fixed policies that do not lean on the normal approximation.

Both work from a table of (w, r) pairs. Each row is shared between its neighbouring grid points in
a way that keeps the means of w, r and w·r and can only add spread, so tables merge by addition
and the intervals only widen.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtri, logsumexp

from ope.numerics.arrays import Floats

REWARD_POINTS = 65


class Grid(NamedTuple):
    weights: Floats  # from 0 to the largest possible, 1 among them
    low: float
    high: float

    @classmethod
    def of(cls, min_propensity: float, low: float, high: float) -> "Grid":
        largest = max(1 / min_propensity, 1.001)
        below, above = np.linspace(0, 1, 32, endpoint=False), np.geomspace(1, largest, 128)
        return cls(np.concatenate([below, above]), low, high)

    def table(self, weight: Floats, reward: Floats) -> Floats:
        down = np.interp(weight, self.weights, np.arange(len(self.weights)))
        across = (reward - self.low) / (self.high - self.low) * (REWARD_POINTS - 1)
        table = np.zeros(len(self.weights) * REWARD_POINTS)
        for i, i_share in _neighbours(down, len(self.weights)):
            for j, j_share in _neighbours(across, REWARD_POINTS):
                table += np.bincount(i * REWARD_POINTS + j, i_share * j_share, len(table))
        return table.reshape(-1, REWARD_POINTS)


def _neighbours(position: Floats, points: int) -> list[tuple[np.ndarray, Floats]]:
    left = np.minimum(position.astype(np.int64), points - 2)
    return [(left, left + 1 - position), (left + 1, position - left)]


def _by_bisection(rejects: Callable[[float], bool]) -> float:
    """The edge of the values in [0, 1] that are rejected as too low."""
    low, high = 0.0, 1.0
    for _ in range(36):
        middle = (low + high) / 2
        low, high = (middle, high) if rejects(middle) else (low, middle)
    return low


def empirical_likelihood(w: Floats, r: Floats, count: Floats, most: float, alpha: float) -> float:
    """Empirical likelihood that knows E[w] = 1 (Karampatziakis, Langford and Mineiro 2020)."""
    from scipy.optimize import brentq, minimize_scalar

    rows, surplus = count.sum(), w - 1

    def log_ratio(value: float, tilt: float) -> float:
        # The dual: mass may also sit on unseen corners, so 1 + β(w − 1) + τ(w·r − value) must
        # stay positive at w = 0 and at w = most with r = 0. Its log is concave in β.
        base = 1 + tilt * (w * r - value)
        high = (1 - tilt * value) * (1 - 1e-12)
        low = -high / (most - 1)

        def terms(beta: float) -> Floats:
            return np.maximum(base + beta * surplus, 1e-100)

        def slope(beta: float) -> float:
            return float(count @ (surplus / terms(beta)))

        if slope(low) <= 0:
            beta = low
        elif slope(high) >= 0:
            beta = high
        else:
            beta = brentq(slope, low, high, xtol=1e-10 * min(high, -low), disp=False)
        return float(count @ np.log(terms(beta)))

    def rejects(value: float) -> bool:
        most_tilt = (1 - 1e-9) / value
        if log_ratio(value, most_tilt) > allowed:
            return True
        found = minimize_scalar(
            lambda tilt: -log_ratio(value, tilt),
            bounds=(0.0, most_tilt),
            options={"xatol": 1e-8 * most_tilt},
        )
        return bool(-found.fun > allowed)

    allowed = log_ratio(0.0, 0.0) + fdtri(1, max(rows - 1, 1), 1 - alpha) / 2
    return _by_bisection(rejects)


def confidence_sequence(w: Floats, r: Floats, count: Floats, most: float, alpha: float) -> float:
    """Holds at every length of the log at once, so it may be checked as rows arrive."""
    # Staking a share of one's wealth on w·r / value is a fair game at the true value, so by
    # Ville's inequality the mean wealth of these bettors ever reaches 2/α with chance α/2 at most.
    stakes = 0.9 * 0.5 ** np.arange(18)[:, None]

    def rejects(value: float) -> bool:
        wealth = np.log1p(stakes * (w * r / value - 1)) @ count
        return bool(logsumexp(wealth) > np.log(len(stakes) * 2 / alpha))

    return _by_bisection(rejects)


# Each gives the lower end for rewards in [0, 1]; the upper end is that of 1 − r.
BOUNDS = {"empirical-likelihood": empirical_likelihood, "confidence-sequence": confidence_sequence}


def bounds(
    method: str, grid: Grid, table: Floats, confidence: float, unsupported: float = 0.0
) -> tuple[float, float]:
    """`unsupported` is the share of choices for which the log has no weight."""
    i, j = np.nonzero(table > 1e-12)
    w, r, span = grid.weights[i], j / (REWARD_POINTS - 1), grid.high - grid.low
    low, gap = (
        BOUNDS[method](w, side, table[i, j], grid.weights[-1], 1 - confidence)
        for side in (r, 1 - r)
    )
    if method == "empirical-likelihood":  # it would take them to earn much as the others do
        low, gap = low * (1 - unsupported), gap * (1 - unsupported)
    return grid.low + span * low, grid.high - span * gap
