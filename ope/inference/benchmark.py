"""The policies that regret is measured against. Each chooses on folds that it is not scored on."""

from dataclasses import dataclass

import numpy as np

from ope.data import Batch
from ope.inference.bracket import Figure
from ope.inference.estimate import Interval
from ope.models.reward import RewardModel
from ope.models.survey import Survey
from ope.numerics.arrays import Codes, Floats
from ope.policies.fixed.rules import Choices, Rule

MOST_CONTENDERS = 32


def greedy(model: RewardModel, sign: float) -> Rule:
    """The action on offer with the best predicted reward; ties share."""

    def choose(batch: Batch) -> Choices:
        table, row = model.predict(batch)
        if batch.available is None:
            best = sign * table == (sign * table).max(axis=1, keepdims=True)
            if best.sum() == len(best):
                return best.argmax(axis=1).astype(np.int32).take(row)
            best = best[row]
        else:
            scores = np.where(batch.available, sign * table[row], -np.inf)
            best = scores == scores.max(axis=1, keepdims=True)
        return best / best.sum(axis=1, keepdims=True)

    return Rule(choose, context=model.contextual)


@dataclass(frozen=True)
class Contenders:
    """The logged actions that might be the best one."""

    actions: Codes  # the most promising of them
    count: int

    @classmethod
    def of(cls, survey: Survey, sign: float) -> "Contenders":
        logged = np.flatnonzero(survey.totals["w"] > 0)
        w, wr, w2, w2r, w2r2 = (survey.totals[x][logged] for x in ("w", "wr", "w2", "w2r", "w2r2"))
        mean = wr / w
        scatter = np.maximum(w2r2 - 2 * mean * w2r + mean**2 * w2, 0)
        # An action with few rows may show no spread at all, so each gets a typical row's as well.
        error = np.sqrt(scatter + w2**2 / w**2 * scatter.sum() / w2.sum()) / w
        hope = sign * mean + 3 * error
        count = int((hope >= (sign * mean - 3 * error).max()).sum())
        ranked = logged[np.argsort(-hope, kind="stable")]
        return cls(ranked[: min(count, MOST_CONTENDERS)].astype(np.int32), count)

    @property
    def complete(self) -> bool:
        """If not, those that were kept are the luckiest."""
        return self.count == len(self.actions)

    def largest(self, each: Figure, chosen: Floats | float, confidence: float) -> Interval:
        """An interval for the largest of the contenders' quantities, around `chosen`.

        The true best's own upper end holds the largest, so the highest upper end does. The
        highest lower end is flattered by the choice, so those allow for the number of contenders.
        """
        high = np.nanmax(each.interval(confidence).high, initial=-np.inf)
        low = np.nanmax(each.interval(1 - (1 - confidence) / self.count).low, initial=-np.inf)
        if not np.isfinite(low):
            return Interval(chosen, np.nan, np.nan)
        return Interval(chosen, np.minimum(low, chosen), np.maximum(high, chosen))
