"""Upper quantiles of the beta distribution. A loop that called scipy's could not be cached."""

import math

from ope.numerics.compiled import inline


@inline
def tail_fraction(a: float, b: float, rest: float) -> float:
    """The continued fraction in P(X > 1 − rest) (Abramowitz and Stegun, 26.5.8)."""
    # The latest two convergents are earlier / below and value / 1.
    earlier, below, value = 0.0, 1.0, 1.0
    for m in range(10_000):
        at = b + 2.0 * m
        odd = -(b + m) * (a + b + m) * rest / (at * (at + 1.0))
        even = (m + 1.0) * (a - m - 1.0) * rest / ((at + 1.0) * (at + 2.0))
        top, bottom = value + odd * earlier, 1.0 + odd * below
        inverse = 1.0 / (bottom + even)
        before, value = value, (top + even * value) * inverse
        earlier, below = top * inverse, bottom * inverse
        if abs(value - before) < 1e-9 * value:
            break
    return value


@inline
def upper_quantile(a: float, b: float, level: float) -> tuple[float, float]:
    """The x with P(X > x) = exp(−level), and dx/dlevel, for a, b ≥ 1 and level ≥ ln 2.

    −ln P is convex in u = −ln(1 − x), so Newton's method converges from any start. This start
    is u's Cornish-Fisher expansion, with the normal quantile of Abramowitz and Stegun, 26.2.22.
    """
    s = math.sqrt(2.0 * level)
    z = s - (2.30753 + 0.27061 * s) / (1.0 + (0.99229 + 0.04481 * s) * s)
    near, far = 1.0 / (b - 0.5), 1.0 / (a + b - 0.5)
    u = math.log(near / far) + z * math.sqrt(near - far) + (z * z - 1.0) * (near + far) / 6.0
    constant = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    hazard = 1.0
    for _ in range(50):
        rest = math.exp(-u)
        ratio = tail_fraction(a, b, rest) / b
        excess = b * u - a * math.log1p(-rest) - constant - math.log(ratio) - level
        hazard = 1.0 / ((1.0 - rest) * ratio)
        u -= excess / hazard
        if abs(excess) < 2e-3:  # the step just taken squares this error
            break
    rest = math.exp(-u)
    return 1.0 - rest, rest / hazard
