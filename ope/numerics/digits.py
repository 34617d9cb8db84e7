"""Numbers in a sentence."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

MOST_DIGITS = 15


def spelled(value: float, gap: float = 0.0) -> str:
    """Three digits, or as many as show two of its `gap` from a figure that stands beside it."""
    if not math.isfinite(value) or value == 0:
        return f"{value:z.0f}"
    size, digits = math.floor(math.log10(abs(value))), 3
    if math.isfinite(gap) and abs(gap) > abs(value) * 10.0 ** (2 - MOST_DIGITS):
        digits = max(digits, size - math.floor(math.log10(abs(gap))) + 2)
    if not -6 <= size < MOST_DIGITS:
        return f"{value:.{digits}g}"
    text = f"{value:,.{max(digits - 1 - size, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text and not gap else text


def signed(value: float, gap: float = 0.0) -> str:
    return "+" * bool(value > 0) + spelled(value, gap)


def roundest(value: float, least: float, most: float) -> float:
    """The value with as few digits as keep it between the two."""
    if least <= 0 <= most:
        return 0.0
    exact = Decimal(repr(float(value)))
    for digit in range(exact.adjusted(), exact.adjusted() - 17, -1) if exact.is_finite() else ():
        unit = Decimal(1).scaleb(digit)
        ends = [float(exact.quantize(unit, way)) for way in (ROUND_FLOOR, ROUND_CEILING)]
        if fitting := [each for each in ends if least <= each <= most]:
            return min(fitting, key=lambda each: abs(each - value))
    return value
