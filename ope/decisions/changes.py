"""Whether a figure moved between two reports by more than noise."""

import math
from typing import Any, NamedTuple

from scipy.special import ndtri


class Reading(NamedTuple):
    """A figure as a report gives it."""

    value: float | None
    low: float | None
    high: float | None
    confidence: float
    bounded: bool = False  # part of its interval is not noise, and no two such parts cancel


def _z(confidence: float) -> float:
    return float(ndtri(0.5 + confidence / 2))


def _ends(old: Reading, new: Reading, confidence: float) -> tuple[float, float] | None:
    """Each end takes the side of each interval that faces it, so that skew is kept."""
    reaches, middles = [], []
    for each in (old, new):
        if each.low is None or each.high is None:
            return None
        middle = (each.low + each.high) / 2 if each.value is None else each.value
        scale = _z(confidence) / _z(each.confidence)
        scale = max(scale, 1) if each.bounded or each.value is None else scale
        reaches.append((scale * (middle - each.low), scale * (each.high - middle)))
        middles.append(middle)
    (old_down, old_up), (new_down, new_up) = reaches
    bounded = old.bounded or new.bounded or None in (old.value, new.value)
    down, up = (
        a + b if bounded else math.hypot(a, b) for a, b in ((new_down, old_up), (new_up, old_down))
    )
    return middles[1] - middles[0] - down, middles[1] - middles[0] + up


def change(old: Reading, new: Reading, confidence: float, comparisons: int) -> dict[str, Any]:
    """New less old, were they independent. `comparisons` share the chance of a false move."""
    low, high = _ends(old, new, confidence) or (None, None)
    wide = _ends(old, new, 1 - (1 - confidence) / comparisons)
    rounding = 1e-12 * max(abs(old.value or 0), abs(new.value or 0))
    return {
        "old": old.value,
        "new": new.value,
        "difference": None if old.value is None or new.value is None else new.value - old.value,
        "low": low,
        "high": high,
        "moved": wide and (wide[0] > rounding or wide[1] < -rounding),
    }
