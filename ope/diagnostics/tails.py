"""Whether a few extreme rewards dominate."""

import numpy as np

from ope.data import Log
from ope.diagnostics.caveat import Caveat
from ope.models.survey import Survey
from ope.numerics.arrays import Floats

FEWEST = 30  # rewards; fewer have no tail to speak of
STRETCH = 5  # how many times the width of the middle 98% of rewards the range may be
VARIANCE_SHARE = 0.7  # that the largest 1% may carry
HANDFUL, MEAN_SHARE = 5, 0.5


def check_tails(log: Log, survey: Survey, reward_range: tuple[float, float] | None) -> list[Caveat]:
    """`reward_range` is the one that the user pinned, if any.

    Sizes are distances from the median, among the rewards that differ from it. So rare rewards
    of much the same size, such as clicks, have no tail.
    """
    if log.binary or len(log.preview) < FEWEST:
        return []
    rewards = np.sort(log.preview.reward)
    median, trimmed = rewards[len(rewards) // 2], max(2, len(rewards) // 100)
    sizes = np.sort(np.abs(rewards[rewards != median] - median))
    if not len(sizes):
        return []
    extreme = max(log.reward_min, log.reward_max, key=lambda end: abs(end - median))
    times_typical = abs(extreme - median) / sizes[len(sizes) // 2]
    if times_typical <= 4 or _is_an_actions_level(survey, extreme, median):
        return []

    low, high = rewards[trimmed], rewards[-1 - trimmed]
    stretched = reward_range is None and log.reward_max - log.reward_min > STRETCH * (high - low)
    of_variance = of_mean = 0.0
    if times_typical > 10 and len(sizes) >= FEWEST:
        of_variance, of_mean = _shares(log, median, sizes[-1 - max(1, len(sizes) // 100)])
    findings, remedy = [], "robust-ucb copes with outliers."
    decisive = of_variance > VARIANCE_SHARE and of_mean > MEAN_SHARE
    if of_variance > VARIANCE_SHARE:
        carried = f"the most extreme 1% carry {of_variance:.0%} of the variance"
        if decisive:
            carried = f"{HANDFUL} rows decide the mean"
        findings.append(
            f"Rewards reach {extreme:.4g}, and {carried}, so the intervals may be too narrow."
        )
        remedy = "Cap the rewards in the log if the extremes are errors. " + remedy
    if stretched:
        usual = f"are {low:.4g}" if low == high else f"lie between {low:.4g} and {high:.4g}"
        findings.append(
            f"Outliers set the reward range, {log.reward_min:.4g} to {log.reward_max:.4g}, while "
            f"nearly all rewards {usual}. Scaled to it, the actions look alike, and policies such "
            "as ucb1 play almost uniformly. Set a tighter --reward-range LOW,HIGH."
        )
    if not findings:
        return []
    return [Caveat("heavy-tails", " ".join([*findings, remedy]), undermines=decisive)]


def _is_an_actions_level(survey: Survey, extreme: float, median: float) -> bool:
    """A rare action that always pays far more than the others is no outlier."""
    common = survey.totals[survey.rows >= HANDFUL]
    means = common["reward"] / common["rows"]
    return bool((np.abs(extreme - means) < abs(extreme - median) / 3).any())


def _shares(log: Log, median: float, cut: float) -> tuple[float, float]:
    """Over the whole log: the squared sizes above the cut, and the largest few sizes, as shares."""
    largest: Floats = np.zeros(0)
    total = squares = tail = 0.0
    for batch in log.batches():
        sizes = np.abs(batch.reward - median)
        beyond = sizes[sizes > cut]
        total, squares = total + sizes.sum(), squares + np.square(sizes).sum()
        tail += np.square(beyond).sum()
        largest = np.sort(np.concatenate([largest, beyond]))[-HANDFUL:]
    return tail / squares, largest.sum() / total
