"""The direct method, which trusts the reward model q (Dudík, Langford and Li 2011)."""

from ope.estimators.terms import Records, Terms, mean
from ope.replay.trace import Trace


def terms(batch: Records, trace: Trace) -> Terms:
    """Direct method: the mean of Σ π·q. Its interval omits the model's error."""
    return mean(trace.expected)
