"""Self-normalised inverse propensity scoring (Swaminathan and Joachims 2015)."""

from ope.estimators.terms import Records, Terms, ratio
from ope.replay.trace import Trace


def terms(batch: Records, trace: Trace) -> Terms:
    """Self-normalised IPS: Σ w·r / Σ w."""
    weight = trace.probability / batch.propensity
    return ratio(weight * batch.reward, weight)
