"""Cascade doubly robust estimation (Kiyohara et al. 2022).

The score is Σₖ w₁:ₖ·(rₖ − Qₖ) + w₁:ₖ₋₁·E_π Qₖ. The reward to go, Q, is built from the last slot up:
the model's reward for the slot, plus what the model expects of the policy below it.
"""

import numpy as np

from ope.estimators.rankings.slots import Scores, Slots


def terms(slots: Slots) -> Scores:
    """As cascade-ips, with a model of the reward from each slot down to take out noise."""
    weights = slots.conditional.cumprod(axis=1)
    before = np.column_stack([np.ones(len(weights)), weights[:, :-1]])
    below = slots.expected.sum(axis=1, keepdims=True) - slots.expected.cumsum(axis=1)
    each = weights * (slots.reward - slots.predicted - below)
    each += before * (slots.expected_next + below)
    return Scores(each.sum(axis=1), weights[:, -1])
