"""The pseudo-inverse estimator (Swaminathan et al. 2017), where its weight has a closed form.

For L independent slots, G = 1 − L + Σ πₖ/μₖ. For a uniform ranking of L out of m items, with M
items in the same place under π and O anywhere in its slate, G = 1 + (m − 1)(M + (O − L)/(m − L));
at m = L, G = (m − 1)M − m + 2.
"""

import numpy as np

from ope.estimators.rankings.slots import Scores, Slots


def terms(slots: Slots) -> Scores:
    """One weight on each slate's total, for uniform rankings or independent slots."""
    length, ratios = slots.filled.sum(axis=1), slots.marginal.sum(axis=1, where=slots.filled)
    if (items := slots.items) is None:
        weight = 1 - length + ratios
    else:
        unshared = (length - slots.shown.sum(axis=1)) / np.maximum(items - length, 1)
        weight = 1 + (items - 1) * (ratios / items - np.where(items > length, unshared, 1))
    return Scores(weight * slots.reward.sum(axis=1), weight)
