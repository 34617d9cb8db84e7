"""The switch estimator (Wang, Agarwal and Dudík 2017)."""

from ope.estimators.terms import Records, Terms, mean
from ope.replay.trace import Trace


def terms(batch: Records, trace: Trace, threshold: float) -> Terms:
    """DR that trusts the model alone where w passes a threshold."""
    weight = trace.probability / batch.propensity
    trusted = weight * (weight <= threshold)
    return mean(trace.expected + trusted * (batch.reward - batch.predicted))
