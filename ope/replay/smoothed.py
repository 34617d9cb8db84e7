"""The trace of a smoothed policy. With it, `ips`, `snips`, `dm` and `dr` are the kernel estimators.

The weight is the kernel's density at the logged action over the logger's. The reward model is
constant within a bin, so its integral over the kernel is a sum over the bins.
"""

from ope.numerics.arrays import Codes
from ope.policies.fixed.rules import Smoothed
from ope.replay.fixed import trace_fixed
from ope.replay.rows import Rows
from ope.replay.trace import Trace


def trace_smoothed(smoothed: Smoothed, rows: Rows, point: Codes) -> Trace:
    trace = trace_fixed(smoothed.bins, rows, point)
    trace.probability[:] = smoothed.probability
    trace.accepted[:] = smoothed.probability / rows.records["propensity"]
    return trace
