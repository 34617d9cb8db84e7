"""The estimators, each a few sums divided. A docstring's first line is its summary."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ope.inference.estimate import Estimate
from ope.inference.sums import (
    ACCEPTED,
    ACCEPTED_R,
    CLIPPED,
    CORRECTION,
    MODEL,
    PLAIN,
    ROWS,
    SHRUNK,
    SWITCHED,
    WR,
    Totals,
    W,
)
from ope.numerics.arrays import Floats


def replay(totals: Totals) -> Estimate:
    """The mean reward of the rows that rejection sampling accepted."""
    return Estimate.ratio(totals, ACCEPTED_R, ACCEPTED)


def ips(totals: Totals) -> Estimate:
    """Inverse propensity scoring: the mean of w·r, with w = π/p."""
    return Estimate.ratio(totals, WR, ROWS)


def snips(totals: Totals) -> Estimate:
    """Self-normalised IPS: Σ w·r / Σ w."""
    return Estimate.ratio(totals, WR, W)


def dm(totals: Totals) -> Estimate:
    """Direct method: the mean of Σ π·q. Its interval omits the model's error."""
    return Estimate.ratio(totals, MODEL, ROWS)


def dr(totals: Totals) -> Estimate:
    """Doubly robust: the mean of Σ π·q + w·(r − q)."""
    return Estimate.ratio(totals, [MODEL, CORRECTION], ROWS)


def sndr(totals: Totals) -> Estimate:
    """Self-normalised DR: the direct method plus Σ w·(r − q) / Σ w."""
    return dm(totals) + Estimate.ratio(totals, CORRECTION, W)


def clipped_ips(totals: Totals) -> Estimate:
    """IPS with weights capped at a threshold chosen from the data."""
    return _least_error(totals, ips(totals), [], CLIPPED)


def switch_dr(totals: Totals) -> Estimate:
    """DR that trusts the model alone where w passes a threshold."""
    return _least_error(totals, dr(totals), [MODEL], SWITCHED)


def dr_shrinkage(totals: Totals) -> Estimate:
    """DR with weights shrunk to λw / (w² + λ), λ chosen from the data."""
    return _least_error(totals, dr(totals), [MODEL], SHRUNK)


def _least_error(totals: Totals, unbiased: Estimate, common: list[int], offset: int) -> Estimate:
    """The threshold with the least variance + bias², taking the gap to `unbiased` as the bias.

    That gap is noisy, and so is small by luck as often as the threshold is chosen. The interval
    therefore keeps the unbiased estimator's error, and reaches over the gap.
    """
    value, least = unbiased.value, unbiased.row_variance
    for column in range(PLAIN + offset, totals.groups.shape[-1], 3):
        candidate = Estimate.ratio(totals, [*common, column], ROWS)
        error = candidate.row_variance + (candidate.value - unbiased.value) ** 2
        value, least = np.where(error < least, candidate.value, value), np.minimum(error, least)
    return replace(unbiased, value=value, bias=np.abs(value - unbiased.value))


ESTIMATORS: dict[str, Callable[[Totals], Estimate]] = {
    each.__name__.replace("_", "-"): each
    for each in (replay, ips, snips, dm, dr, sndr, clipped_ips, switch_dr, dr_shrinkage)
}
_WITH_THRESHOLD = {"clipped-ips", "switch-dr", "dr-shrinkage"}


def thresholds_for(estimators: Sequence[str], min_propensity: float) -> Floats:
    """The thresholds to try: evenly spaced in the logarithm, below the largest possible weight."""
    if _WITH_THRESHOLD.isdisjoint(estimators):
        return np.zeros(0)
    return np.geomspace(1.0, 1 / min_propensity, 10, endpoint=False)
