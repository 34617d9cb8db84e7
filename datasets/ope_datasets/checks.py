"""Checks on the parameters of worlds, loggers and runs."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from ope.errors import LimitError, SettingError


def whole(name: str, value: Any, least: int = 0, limit: int = 2**62) -> int:
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and (isinstance(value, Integral) or float(value).is_integer()) and value >= least):
        raise SettingError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    if value > limit:
        raise LimitError(
            f"{name} is {int(value):,}, and the limit is {limit:,}. Use a smaller one."
        )
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and max(low, -1e100) <= value <= min(high, 1e100)):
        span = f" from {low:g}" * (low > -math.inf) + f" to {high:g}" * (high < math.inf)
        raise SettingError(f"{name} must be a finite number{span}, not {value!r}.")
    return float(value)


def numbers(
    name: str, values: Any, low: float = -math.inf, high: float = math.inf
) -> tuple[float, ...]:
    if not isinstance(values, list | tuple | np.ndarray) or len(values) < 2:
        raise SettingError(f"{name} needs two or more numbers, as in 0.1|0.2, not {values!r}.")
    return tuple(number(f"Each of {name}", value, low, high) for value in values)


def switch(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise SettingError(f"{name} must be true or false, not {value!r}.")
    return bool(value)


def settle(frozen: object, **values: Any) -> None:
    """Store checked values on a frozen dataclass."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)
