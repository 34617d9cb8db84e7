"""Spending a budget where the gain per cost is highest (Sverdrup, Wu, Athey and Wager 2025).

Each row starts at its cheapest action, and its upgrades follow the upper convex hull of (cost,
value). Upgrades are sorted into fine grades by gain per cost, so that one pass over any number of
rows finds the last grade that the budget reaches.
"""

from typing import NamedTuple, Self

import numpy as np

from ope.numerics.arrays import Codes, Floats, Mask, read_only
from ope.numerics.compiled import kernel

_DROPPED_BITS = 45  # which leaves a float's exponent and 7 more: grades are under 1% apart
GRADES = 2 ** (63 - _DROPPED_BITS)
ROUNDING = 1e-12  # of a budget


class Upgrades(NamedTuple):
    actions: Codes  # rows × steps: the cheapest first; the last is repeated
    grades: Codes  # of the step to each; they never rise, and are −1 for no step

    @classmethod
    def of(cls, values: Floats, allowed: Mask, costs: Floats) -> Self:
        """A row with nothing allowed has the action −1."""
        order = np.argsort(costs, kind="stable")
        steps = len(np.unique(costs))
        return cls(*_hulls(read_only(values), read_only(allowed), costs, order, steps))

    def bought(self, grade: int) -> Codes:
        """Each row's action, with every upgrade of at least this grade."""
        steps = (self.grades[:, 1:] >= grade).sum(axis=1)
        return self.actions[np.arange(len(steps)), steps]

    def demand(self, costs: Floats, weight: Floats | Mask) -> Floats:
        """What each grade's upgrades cost. The last entry is for the cheapest actions."""
        spent = np.r_[costs, 0][self.actions]
        extra = np.diff(spent, axis=1, prepend=0) * weight[:, None]
        taken = self.grades >= 0
        return np.bincount(self.grades[taken], extra[taken], GRADES + 1).astype(float, copy=False)


class Margin(NamedTuple):
    """Every upgrade above the grade is bought, and each of that grade with this chance."""

    grade: int = 0
    chance: float = 1.0

    @classmethod
    def of(cls, demand: Floats, budget: float) -> Self:
        """The cheapest actions are played even if the budget does not cover them."""
        left = budget * (1 + ROUNDING) - np.cumsum(demand[::-1])[::-1]
        if left[0] >= 0:
            return cls()
        grade = int(np.flatnonzero(left < 0)[-1])
        if grade == GRADES:
            return cls(GRADES - 1, 0.0)
        return cls(grade, float(left[grade + 1] / demand[grade]))

    @property
    def price(self) -> float:
        """The gain per cost of the last upgrade."""
        return float(np.int64(self.grade << _DROPPED_BITS).view(np.float64))

    def probabilities(self, upgrades: Upgrades, actions: int) -> Floats:
        rows = np.arange(len(upgrades.actions))
        found = np.zeros((len(rows), actions + 1))  # the last for rows with nothing allowed
        dearer, cheaper = upgrades.bought(self.grade), upgrades.bought(self.grade + 1)
        found[rows, cheaper] = 1 - self.chance
        found[rows, dearer] = np.where(dearer == cheaper, 1.0, self.chance)
        return found[:, :-1]


@kernel
def _hulls(
    values: Floats, allowed: Mask, costs: Floats, order: np.ndarray, steps: int
) -> tuple[Codes, Codes]:
    actions = np.full((len(values), steps), -1, np.int32)
    grades = np.full((len(values), steps), -1, np.int32)
    slopes = np.full(steps, np.inf)
    for i in range(len(values)):
        hull, size = actions[i], 0
        for action in order:
            if not allowed[i, action] or (size and values[i, action] <= values[i, hull[size - 1]]):
                continue
            slope = np.inf
            while size:
                last = hull[size - 1]
                slope = (values[i, action] - values[i, last]) / (costs[action] - costs[last])
                # A point on the straight line stays, as it lets the budget stop there.
                if costs[action] > costs[last] and (size == 1 or slope <= slopes[size - 1]):
                    break
                size -= 1
            hull[size], slopes[size] = action, slope
            size += 1
        if size:
            hull[size:] = hull[size - 1]
            grades[i, 0] = GRADES
        for step in range(1, size):
            grades[i, step] = np.float64(slopes[step]).view(np.int64) >> _DROPPED_BITS
    return actions, grades
