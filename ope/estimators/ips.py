"""Inverse propensity scoring (Horvitz and Thompson 1952)."""

from ope.estimators.terms import Records, Terms, mean
from ope.replay.trace import Trace


def terms(batch: Records, trace: Trace) -> Terms:
    """Inverse propensity scoring: the mean of w·r, with w = π/p."""
    weight = trace.probability / batch.propensity
    return mean(weight * batch.reward)
