"""Inverse propensity scoring with the whole slate as the action."""

from ope.estimators.rankings.slots import Scores, Slots


def terms(slots: Slots) -> Scores:
    """Each slate's total, times π(slate) / μ(slate). It assumes least, and is the noisiest."""
    weight = slots.joint[:, 0]
    return Scores(weight * slots.reward.sum(axis=1), weight)
