"""The parts of a learner's error that neither its rows nor its replicates show.

The forms follow from how replay works. The constants do not: they are set so that
benchmarks/calibration.py passes, and docs/method.md explains each term.
"""

from dataclasses import dataclass, replace

import numpy as np

from ope.inference.estimate import Estimate
from ope.inference.rewards import Rewards
from ope.inference.summary import ACCEPTED, WEIGHT, Summary, Totals
from ope.replay.trace import POINTS

SHARED = 2.5  # times the share of a replicate's luck that is the log's
IN_STEP = 0.35  # of the run variance, where replicates meet the same rows at the same time
CEILING = 0.35  # of the row variance of IPS
RECOVERY_PULLS = 3.5


@dataclass(frozen=True)
class Steering:
    rewards: Rewards
    uniform: Totals  # uniform play, which measures how well the log knows each action
    timed: bool
    sign: float  # −1 for costs

    def variance(self, summary: Summary, simulated: bool) -> float:
        """The variance that comes of the log's luck steering what every replicate learns."""
        totals = summary.overall
        noise = Estimate.of(totals, "ips").row_variance
        if simulated or self.rewards.variance == 0:  # every replicate learns from one fit
            return float(CEILING * noise)
        # The log's error in the actions' means, as a share of the learner's own error in them.
        pulls = np.maximum(np.median(summary.plays.sum(axis=1), axis=0), 1)
        in_log = len(pulls) ** 2 * Estimate.of(self.uniform, "snips").row_variance
        share = in_log / (self.rewards.variance * (1 / pulls).sum())
        # DM's spread over runs is that of what they learnt, without the noise of scoring it.
        run = Estimate.of(totals, "dr").run_variance
        variance = SHARED * share * np.clip(Estimate.of(totals, "dm").run_variance, run / 20, run)
        if self.timed:
            rate = totals.total(ACCEPTED) / np.maximum(totals.total(WEIGHT), 1)
            overlap = rate * totals.total("weight²") / np.maximum(totals.total(WEIGHT), 1)
            variance += IN_STEP * np.minimum(overlap * run, noise / 4)
        return float(np.minimum(variance, CEILING * noise))

    def odd_start(self, value: float, summary: Summary) -> tuple[float, float]:
        """How far one more replicate with an unusual start would raise the value, and lower it.

        A learner that misjudges the actions early plays the wrong one until it tries the others
        again. That is rare enough for every replicate to miss it.
        """
        plays, late_plays = (summary.plays[:, first:].sum(axis=1) for first in (0, POINTS // 10))
        replicates = len(plays)
        if plays.mean() < 10 or self.rewards.variance == 0:
            return 0.0, 0.0
        early = np.median(plays - late_plays, axis=0)
        late = np.median(late_plays, axis=0)
        # As a share of the run, of which the early part is a tenth.
        between_pulls = np.minimum(1 / np.maximum(late, 1), 0.1 / np.maximum(early - 1, 1))
        dropped = ((late_plays == 0).mean(axis=0) >= 0.75) & (early >= 1)
        wait = np.where(dropped, 1.0, RECOVERY_PULLS * between_pulls * (early + late >= 1))
        # Pulls made at a steady rate come too late to prevent a misjudgement.
        tried = np.maximum(early - late / 9 - np.sqrt(late / 9), 1)
        gaps = np.nan_to_num(self.rewards.action_means - value)
        # The jump shrinks where under two such replicates are to be expected. A run settles on an
        # action only if it has misjudged all the better ones.
        expected = replicates * np.exp(-tried * gaps**2 / (2 * self.rewards.variance))
        better = np.argsort(np.argsort(-self.sign * self.rewards.action_means))
        jumps = gaps * wait / replicates * np.sqrt(np.minimum(expected / 2, 1) / better.clip(1))
        return float(jumps.max(initial=0.0)), float(-jumps.min(initial=0.0))

    def allow(
        self, estimate: Estimate, uniform: Estimate, summary: Summary, simulated: bool
    ) -> Estimate:
        """`uniform` is uniform play under the same estimator."""
        # Luck that widens the gap over uniform play also makes the better actions easier to find.
        gap = estimate.groups - uniform.groups
        size = np.sqrt(self.variance(summary, simulated) / (gap @ gap)) if gap @ gap > 0 else 0.0
        rise, fall = (0.0, 0.0) if simulated else self.odd_start(float(estimate.value), summary)
        rise, fall = max(rise, float(estimate.rise)), max(fall, float(estimate.fall))
        return replace(estimate, rise=rise, fall=fall, added=(size * gap,))


def allow_roughly(estimate: Estimate) -> Estimate:
    """Steering, for a figure that rests on a part of the run or of the rows."""
    steering = np.minimum(estimate.row_variance, estimate.run_variance)
    return replace(estimate, hidden=estimate.hidden + steering)
