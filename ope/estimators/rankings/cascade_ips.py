"""Reward interaction IPS (McInerney, Brost, Chandar, Mehrotra and Carterette 2020)."""

from ope.estimators.rankings.slots import Scores, Slots


def terms(slots: Slots) -> Scores:
    """Each slot's reward, times π / μ of the slots down to it."""
    weights = slots.conditional.cumprod(axis=1)
    return Scores((weights * slots.reward).sum(axis=1), weights[:, -1])
