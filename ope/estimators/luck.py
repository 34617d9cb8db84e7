"""The parts of a learner's error that neither its rows nor its replicates show.

The forms follow from how replay works. The constants do not: they are set so that
benchmarks/calibration.py passes, and docs/method.md explains each term.
"""

from dataclasses import dataclass, replace

import numpy as np

from ope.estimators.estimate import Estimate
from ope.estimators.formulas import dm, dr, ips, snips
from ope.estimators.rewards import Rewards
from ope.estimators.sums import ACCEPTED, W2, Tally, Totals, W

SHARED = 2.5  # times the share of a replicate's luck that is the log's
IN_STEP = 0.5  # of the run variance, where replicates meet the same rows at the same time
CEILING = 0.25  # of the row variance of IPS
RECOVERY_PULLS = 4.5


@dataclass(frozen=True)
class Luck:
    rewards: Rewards
    uniform: Totals  # uniform play, which measures how well the log knows each action
    timed: bool
    sign: float  # −1 for costs

    def steering(self, tally: Tally, simulated: bool) -> float:
        """The variance that comes of the log's luck steering what every replicate learns."""
        totals = tally.overall
        ceiling = CEILING * ips(totals).row_variance
        if simulated or self.rewards.variance == 0:  # every replicate learns from one fit
            return float(ceiling)
        # The log's error in the actions' means, as a share of the learner's own error in them.
        pulls = np.maximum(np.median(tally.plays, axis=0), 1)
        in_log = len(pulls) ** 2 * snips(self.uniform).row_variance
        share = in_log / (self.rewards.variance * (1 / pulls).sum())
        # DM's spread over runs is that of what they learnt, without the noise of scoring it.
        run = dr(totals).run_variance
        variance = SHARED * share * np.clip(dm(totals).run_variance, run / 20, run)
        if self.timed:
            rate = totals.total(ACCEPTED) / np.maximum(totals.total(W), 1)
            variance += IN_STEP * run * rate * totals.total(W2) / np.maximum(totals.total(W), 1)
        return float(np.minimum(variance, ceiling))

    def bad_start(self, estimate: Estimate, tally: Tally) -> float:
        """The least variance between runs, given that one may misjudge the best action early.

        Replicates can all miss that. So about two of them are taken to have played a worse action
        for as long as this learner leaves an action untried.
        """
        replicates = len(tally.plays)
        if tally.plays.mean() < 10 or self.rewards.variance == 0:
            return 0.0
        early = np.median(tally.plays - tally.late_plays, axis=0)
        late = np.median(tally.late_plays, axis=0)
        # As a share of the run, of which the early part is a tenth.
        between_pulls = np.minimum(1 / np.maximum(late, 1), 0.1 / np.maximum(early - 1, 1))
        dropped = ((tally.late_plays == 0).mean(axis=0) >= 0.75) & (early >= 1)
        wait = np.where(dropped, 1.0, RECOVERY_PULLS * between_pulls * (early + late >= 1))
        gaps = (estimate.value - self.rewards.action_means) ** 2
        chance = np.minimum(np.exp(-early * gaps / (2 * self.rewards.variance)), 2 / replicates)
        # A run settles on an action only if it has misjudged all the better ones.
        better = np.argsort(np.argsort(-self.sign * self.rewards.action_means))
        return float(np.nanmax(gaps * wait**2 * chance / np.maximum(better, 1), initial=0.0))

    def allow(
        self, estimate: Estimate, uniform: Estimate, tally: Tally, simulated: bool
    ) -> Estimate:
        """`uniform` is uniform play under the same estimator."""
        # Luck that widens the gap over uniform play also makes the better actions easier to find.
        gap = estimate.groups - uniform.groups
        size = np.sqrt(self.steering(tally, simulated) / (gap @ gap)) if gap @ gap > 0 else 0.0
        missing = 0.0 if simulated else self.bad_start(estimate, tally) - estimate.run_variance
        hidden = estimate.hidden + max(missing, 0.0) / len(tally.plays)
        return replace(estimate, hidden=hidden, added=(size * gap,))


def allow_roughly(estimate: Estimate) -> Estimate:
    """Steering, for a figure that rests on a part of the run or of the rows."""
    steering = np.minimum(estimate.row_variance, estimate.run_variance)
    return replace(estimate, hidden=estimate.hidden + steering)
