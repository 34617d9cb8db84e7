"""Telling a classifier of rewards, such as clicks, from one of actions.

Where the actions include 0 and 1, the classes alone cannot tell. A model is then refused only if
its probabilities are those of the reward, and not those of the action.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ope.data import Batch
from ope.errors import PolicyError
from ope.numerics.arrays import Floats, Mask

SAMPLE_ROWS = 4000  # more would count the model's own error of fit against it
FEWEST_ROWS = 200
FEWEST_ROWS_ALONE = 1000  # where calibration is the only sign; a chance fit is as rare as 1 / rows
# Misfit is χ² with two degrees of freedom, so its tail is exp(−x / 2). Between the two, which
# right probabilities pass once in 1,000 logs and once in a million, nothing is concluded.
FITS, MISFITS = 2 * np.log(1e3), 2 * np.log(1e6)
SURE = 4.0  # standard errors
LOPSIDED = 0.1  # 3 standard errors of a coin tossed FEWEST_ROWS times

REMEDY = (
    "A policy must choose actions. Give ope.Greedy a model that takes the action as an input, or "
    "one for each action; or pass the model as reward_model."
)


def refusal(title: str, why: str) -> PolicyError:
    return PolicyError(
        f"{title} predicts rewards, such as clicks, and not actions: {why}. {REMEDY}"
    )


def as_numbers(classes: list[Any]) -> set[float] | None:
    words = {"false": "0", "true": "1"}
    try:
        return {float(words.get(str(each).lower(), each)) for each in classes}
    except (TypeError, ValueError):
        return None


@dataclass(frozen=True)
class Likeness:
    """How a two-class model's probability of its second class goes with some rows of the log."""

    chance: Floats
    rewarded: Mask
    first: Mask  # the logged action is the model's first class
    second: Mask

    @classmethod
    def of(cls, chance: Floats, rows: Batch, first: int, second: int) -> "Likeness":
        return cls(chance, rows.reward != 0, rows.action == first, rows.action == second)

    @property
    def partial(self) -> bool:
        """Whether the log has actions that the model never chooses."""
        return not (self.first | self.second).all()

    @property
    def is_reward_model(self) -> bool:
        """Calibrated for the reward, or knowing it by heart, with nothing else to explain that.

        A constant may be near the mean reward by chance. It counts only if the model also lacks
        some actions, and is far from the even odds of a classifier that has learnt nothing.
        """
        chance, rewarded = self.chance, self.rewarded
        fewest = FEWEST_ROWS if self.partial else FEWEST_ROWS_ALONE
        if len(chance) < fewest or self._fits_actions():
            return False
        by_heart = np.mean((rewarded - chance) ** 2) < rewarded.var() / 2
        if not (by_heart or _misfit(chance, rewarded) < FITS):
            return False
        together = np.mean((chance - chance.mean()) * rewarded) * np.sqrt(len(chance))
        varies = np.ptp(chance) > 0 and together > SURE * chance.std() * rewarded.std()
        return bool(varies or (self.partial and abs(chance.mean() - 0.5) > LOPSIDED))

    def _fits_actions(self) -> bool:
        """As a model does that was fitted to the logged actions, or to the rewarded ones."""
        own = self.first | self.second
        return any(
            _misfit(self.chance[rows], self.second[rows]) < MISFITS
            for rows in (own, own & self.rewarded)
        )


def _misfit(chance: Floats, happened: Mask) -> float:
    """The score test that these are the events' probabilities, in level and in slope."""
    if not len(chance):
        return 0.0
    chance = np.clip(chance, 1e-3, 1 - 1e-3)  # a hard choice claims certainty
    variance = chance * (1 - chance)
    terms = np.stack([np.ones(len(chance)), chance])
    score = terms @ (happened - chance)
    return float(score @ np.linalg.pinv((terms * variance) @ terms.T, 1e-12) @ score)
