"""Truncated importance sampling (Ionides 2008)."""

import numpy as np

from ope.estimators.terms import Records, Terms, mean
from ope.replay.trace import Trace


def terms(batch: Records, trace: Trace, threshold: float) -> Terms:
    """IPS with weights capped at a threshold chosen from the data."""
    weight = trace.probability / batch.propensity
    return mean(np.minimum(weight, threshold) * batch.reward)
