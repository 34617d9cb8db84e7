"""Item-position IPS (Li et al. 2018), made doubly robust (Dudík, Langford and Li 2011)."""

from ope.estimators.rankings.slots import Scores, Slots


def terms(slots: Slots) -> Scores:
    """The sum over slots of Σ π·q + w·(r − q), with the weights of position-ips."""
    each = slots.expected + slots.marginal * (slots.reward - slots.predicted)
    return Scores(each.sum(axis=1), slots.marginal.mean(axis=1, where=slots.filled))
