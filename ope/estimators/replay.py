"""The replay estimator (Li, Chu, Langford and Wang 2011)."""

from ope.estimators.terms import Records, Terms, ratio
from ope.replay.trace import Trace


def terms(batch: Records, trace: Trace) -> Terms:
    """The mean reward of the rows that rejection sampling accepted."""
    return ratio(trace.accepted * batch.reward, trace.accepted)
