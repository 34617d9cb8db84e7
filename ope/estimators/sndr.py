"""Self-normalised doubly robust estimation (Thomas and Brunskill 2016)."""

from ope.estimators.terms import Records, Terms, mean, ratio
from ope.replay.trace import Trace


def terms(batch: Records, trace: Trace) -> Terms:
    """Self-normalised DR: the direct method plus Σ w·(r − q) / Σ w."""
    weight = trace.probability / batch.propensity
    correction = weight * (batch.reward - batch.predicted)
    return mean(trace.expected) + ratio(correction, weight)
