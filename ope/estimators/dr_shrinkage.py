"""Optimistic shrinkage (Su, Dimakopoulou, Krishnamurthy and Dudík 2020), with λ = threshold²."""

from ope.estimators.terms import Records, Terms, mean
from ope.replay.trace import Trace


def terms(batch: Records, trace: Trace, threshold: float) -> Terms:
    """DR with weights shrunk to λw / (w² + λ), λ chosen from the data."""
    weight = trace.probability / batch.propensity
    shrunk = weight / (1 + (weight / threshold) ** 2)
    return mean(trace.expected + shrunk * (batch.reward - batch.predicted))
