"""An estimator for rankings is one file here. Its `terms` give a score and a weight for each slate.

The weight averages 1, and says how many slates the estimate rests on.
"""

from collections.abc import Callable
from typing import NamedTuple

from ope.estimators.rankings import (
    cascade_dr,
    cascade_ips,
    position_dr,
    position_ips,
    pseudo_inverse,
    slate_ips,
)
from ope.estimators.rankings.slots import Scores, Slots


class SlateEstimator(NamedTuple):
    terms: Callable[[Slots], Scores]
    needs: str | None  # the kind of propensity
    assumes: str
    laxer: tuple[str, ...] = ()  # those that assume less
    plain: str | None = None  # the same without a reward model, if it has one
    of_totals: bool = False  # whether a slate's total reward is enough


_CASCADE = "a slot's reward does not depend on the items below it"
_POSITION = "a slot's reward does not depend on the items in other slots"
_ADDITIVE = "a slate's total is a sum of one amount for each slot and its item"
_OVERLAP = "the logger could have shown each slate that the policy shows"
_LAXER = "pseudo-inverse", "slate-ips"

# By default, the first that a log allows leads.
RANKING_ESTIMATORS = {
    "cascade-dr": SlateEstimator(
        cascade_dr.terms, "conditional", _CASCADE, ("slate-ips",), "cascade-ips"
    ),
    "cascade-ips": SlateEstimator(cascade_ips.terms, "conditional", _CASCADE, ("slate-ips",)),
    "position-dr": SlateEstimator(
        position_dr.terms, "marginal", _POSITION, ("cascade-dr", *_LAXER), "position-ips"
    ),
    "position-ips": SlateEstimator(
        position_ips.terms, "marginal", _POSITION, ("cascade-ips", *_LAXER)
    ),
    "pseudo-inverse": SlateEstimator(
        pseudo_inverse.terms, None, _ADDITIVE, ("slate-ips",), of_totals=True
    ),
    "slate-ips": SlateEstimator(slate_ips.terms, "joint", _OVERLAP, of_totals=True),
}
