"""Item-position IPS (Li, Abbasi-Yadkori, Kveton, Muthukrishnan, Vinay and Wen 2018)."""

from ope.estimators.rankings.slots import Scores, Slots


def terms(slots: Slots) -> Scores:
    """Each slot's reward, times π / μ of its item at its position."""
    weight = slots.marginal.mean(axis=1, where=slots.filled)
    return Scores((slots.marginal * slots.reward).sum(axis=1), weight)
