"""Doubly robust estimation (Dudík, Langford and Li 2011)."""

from ope.estimators.terms import Records, Terms, mean
from ope.replay.trace import Trace


def terms(batch: Records, trace: Trace) -> Terms:
    """Doubly robust: the mean of Σ π·q + w·(r − q)."""
    weight = trace.probability / batch.propensity
    return mean(trace.expected + weight * (batch.reward - batch.predicted))
