"""The ways to say how long a deployment lasts."""

import re
from typing import Annotated, Any

from msgspec import Meta

from ope.settings import kinds

EXACT, LOG = "exact", "log"
SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_UNITS = {"x": "x", "×": "x", "s": "s", "sec": "s", "second": "s", "min": "min", "minute": "min"}
_UNITS |= {"h": "h", "hr": "h", "hour": "h", "d": "d", "day": "d", "w": "w", "week": "w"}


def split(horizon: str) -> tuple[float, str]:
    """The amount and the unit of a multiple or a span. Raises ValueError if it is neither."""
    found = re.fullmatch(r"(.*[\d.])\s*([a-z×]+?)s?", horizon)
    if not found or found[2] not in _UNITS or (amount := kinds.number(found[1])) <= 0:
        raise ValueError
    return amount, _UNITS[found[2]]


def _read(value: Any) -> int | str:
    text = value.strip().lower() if isinstance(value, str) else ""
    if text in (EXACT, LOG):
        return text
    if text[-1:].isalpha() or text.endswith("×"):
        return "{:.12g}{}".format(*split(text))
    if not isinstance(steps := kinds.whole(value), int) or steps < 1:
        raise ValueError
    return steps


_WANTED = (
    "a whole number of steps, at least 1; exact; log; a multiple of the log such as 4x; "
    "or a span such as 12h, 30d or 2w"
)
AskedHorizon = Annotated[Any, Meta(description=_WANTED), _read]
