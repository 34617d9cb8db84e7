"""An action that is a number. The log's actions are then equal bins of its range.

A row keeps its number as `amount`, and its propensity is its density times a bin's width. So
1 / propensity weighs it as a policy would that plays its bin, uniformly within. That propensity
is no probability, and may exceed 1.
"""

import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from ope.data.ranges import Ranges
from ope.data.validation import RULES, Rule
from ope.errors import LogError, SettingError
from ope.limits import MAX_REWARD, MAX_WEIGHT
from ope.numerics.arrays import Codes, Floats
from ope.settings.columns import LogOptions
from ope.settings.flags import flag_name

BINS = 20  # unless --bins is given
MANY_DECIMALS = 1000  # different actions
_FOR_LABELS = ("propensity_of", "available", "action_table", "action_features")
_OTHER_KINDS = ("slate", "position", "propensity_kind", "logger", "logger_probabilities")


@dataclass(frozen=True)
class Axis:
    """The range of the action, and its bins."""

    low: float
    high: float
    bins: int = BINS

    @classmethod
    def of(cls, options: LogOptions, ranges: Ranges) -> Self:
        """Without --action-range, from the least action of the valid rows to the greatest."""
        seen = ranges.low["amount"], ranges.high["amount"]
        if seen[0] == seen[1]:
            raise LogError(
                f"Every row has the same action, {seen[0]:g}, so the log cannot say what another "
                f"would earn. Is '{options.action}' the right column for --action?"
            )
        low, high = options.action_range or (seen if seen[0] < seen[1] else (0.0, 1.0))
        axis = cls(low, high, options.bins or BINS)
        if not axis.span < MAX_REWARD or not (np.diff(axis.edges) > 0).all():
            raise SettingError(
                f"The action's range, {low!r} to {high!r}, cannot be cut into {axis.bins} bins. "
                "Rescale the action with --sql, or change --action-range."
            )
        return axis

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def width(self) -> float:
        return self.span / self.bins

    @property
    def edges(self) -> Floats:
        return np.linspace(self.low, self.high, self.bins + 1)

    @property
    def labels(self) -> tuple[str, ...]:
        places = 2 - math.floor(math.log10(self.width))
        ends = [f"{round(edge, places):z.15g}" for edge in self.edges.tolist()]
        return tuple(map("{} to {}".format, ends, ends[1:]))

    def bin_of(self, amounts: Floats) -> Codes:
        return ((amounts - self.low) / self.width).astype(np.int32).clip(0, self.bins - 1)


def check_options(options: LogOptions) -> None:
    """Of resolved options, as a converted log brings its own."""
    wrong = (*_FOR_LABELS, *_OTHER_KINDS) if options.continuous else ("action_range", "bins")
    for key in wrong:
        if getattr(options, key) is None:
            continue
        if options.continuous:
            raise SettingError(f"{flag_name(key)} does not work with --continuous. Leave it out.")
        raise SettingError(f"{flag_name(key)} is for an action that is a number. Add --continuous.")


def rules_for(options: LogOptions) -> list[Rule]:
    if not options.continuous:
        return RULES
    amount, density = pl.col("amount"), pl.col("propensity")
    own = [Rule("action", "a continuous action must be a finite number", amount.is_finite())]
    if options.action_range:
        text = "--action-range is {:.15g} to {:.15g}".format(*options.action_range)
        remedy = "Widen the range, correct such rows, or leave them out with --drop-invalid."
        own.append(Rule("action", text, amount.is_between(*options.action_range), remedy))
    positive = density.is_between(1 / MAX_WEIGHT, sys.float_info.max)
    own.append(Rule("propensity", "a density must be a finite number above 0", positive))
    return own + [rule for rule in RULES if rule.role not in ("action", "propensity")]


def pointer(labels: Iterable[str]) -> str:
    """A sentence to add where these actions are mostly numbers with decimals; else nothing."""
    values = pl.Series(list(labels), dtype=pl.String).str.replace(",", ".", literal=True)
    decimals = (values.cast(pl.Float64, strict=False) % 1 > 0).sum()
    if 2 * decimals <= len(values):
        return ""
    return " If the action is a number, such as a price or a dose, add --continuous."
