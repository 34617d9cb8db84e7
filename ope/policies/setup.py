"""What a learner is told about a log."""

import numpy as np

from ope.data import Log
from ope.policies.protocol import Setup


def setup_for(
    log: Log,
    horizon: int,
    reward_range: tuple[float, float] | None = None,
    *,
    delayed: bool = False,
    contextual: bool = True,
) -> Setup:
    """Without `contextual` the features are left out, which saves reading them."""
    low, high = reward_range or (log.reward_min, log.reward_max)
    if low == high:
        low, high = (0.0, 1.0) if log.binary else (low, low + 1.0)
    none = np.zeros(0)
    return Setup(
        actions=log.actions,
        horizon=horizon,
        reward_range=(float(low), float(high)),
        cost=log.options.cost,
        binary=log.binary and (low, high) == (0, 1),
        delayed=delayed,
        center=log.encoding.center if contextual else none,
        scale=log.encoding.scale if contextual else none,
        action_center=log.encoding.action_center if contextual else none,
        action_scale=log.encoding.action_scale if contextual else none,
        action_table=log.action_table,
        action_columns=log.action_columns,
        draw_order=log.first_seen,
    )
