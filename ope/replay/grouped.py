"""A fixed policy's trace by groups of actions."""

import numpy as np

from ope.data.grouping import Grouping
from ope.numerics.arrays import Floats
from ope.policies.fixed.rules import Choices
from ope.replay.rows import Rows
from ope.replay.trace import Trace


def group_choices(choices: Choices, grouping: Grouping) -> Choices:
    if choices.ndim == 2:
        return np.ascontiguousarray(grouping.sum(choices))
    return np.where(choices < 0, np.int32(-1), grouping.of[choices.astype(np.int32)])


def trace_grouped(
    trace: Trace, groups: Choices, rows: Rows, grouping: Grouping, shares: Floats
) -> Trace:
    """π(logged item) becomes π(its group) · its share, so π/p is the weight of the group."""
    logged = grouping.of[rows.records["action"]]
    if groups.ndim == 1:
        probability = shares * (groups == logged)
    else:
        probability = shares * groups[np.arange(len(logged)) % len(groups), logged]
    accepted = probability / rows.records["propensity"]
    return trace._replace(probability=probability, accepted=accepted)
