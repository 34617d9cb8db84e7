"""Adaptively weighted DR (Hadad et al. 2021; Zhan et al. 2021).

Its trace comes from `ope.replay.adaptive`, where h and q are known from earlier rows alone.
"""

from ope.estimators.terms import Records, Terms, ratio
from ope.replay.trace import Trace


def terms(batch: Records, trace: Trace) -> Terms:
    """For fixed policies on a log whose logger learnt: Σ h·Γ / Σ h, with DR scores Γ."""
    h, weight = trace.accepted, trace.probability / batch.propensity
    return ratio(h * (trace.expected + weight * (batch.reward - batch.predicted)), h)
