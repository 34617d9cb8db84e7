"""What a run returns: sums per group of rows. All inference is done on these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ope.data import CLUSTERS, GROUPS
from ope.models.survey import PERIODS
from ope.numerics.arrays import Floats, aligned

# The last axis of the sums, with w = π/p and the reward model q.
ROWS = 0
W = 1
WR = 2  # w·r
MODEL = 3  # Σ π·q
CORRECTION = 4  # w·(r − q)
W2 = 5
ACCEPTED = 6
ACCEPTED_R = 7
PLAIN = 8
# Then, for each threshold of the estimators that have one, these three:
CLIPPED, SWITCHED, SHRUNK = range(3)

POINTS = PERIODS  # on a learning curve


class Sums(NamedTuple):
    """One replicate's sums, or one part's."""

    cells: Floats  # (segments · groups) × sums
    curve: Floats  # points × clusters × (rows, DR score)
    plays: Floats  # points × actions


class Shape(NamedTuple):
    segments: int
    actions: int
    thresholds: Floats  # on the weights; empty unless an estimator needs them

    @property
    def columns(self) -> int:
        return PLAIN + 3 * len(self.thresholds)

    @property
    def bytes(self) -> int:
        return 8 * (self.segments * GROUPS * self.columns + POINTS * (2 * CLUSTERS + self.actions))

    def zeros(self) -> Sums:
        return Sums(
            aligned(np.zeros((self.segments * GROUPS, self.columns))),
            np.zeros((POINTS, CLUSTERS, 2)),
            np.zeros((POINTS, self.actions)),
        )


class Totals(NamedTuple):
    """Sums seen two ways. Any leading axes stand for separate quantities."""

    groups: Floats  # … × groups × sums, averaged over replicates
    runs: Floats  # … × replicates × sums, added over groups

    @classmethod
    def of(cls, groups: Floats) -> "Totals":
        """For a policy that needs no replicates."""
        return cls(groups, groups.sum(axis=-2, keepdims=True))

    def total(self, column: int) -> Floats:
        return self.runs[..., column].mean(axis=-1)


@dataclass(frozen=True)
class Tally:
    """A policy's sums over the whole log."""

    overall: Totals
    segments: Totals
    curve: Totals  # cumulative, by point
    plays: Floats  # replicates × actions
    late_plays: Floats  # the same, after the first tenth of the run
    shares: Floats  # points × actions

    @classmethod
    def of(cls, replicates: Sequence[Sums]) -> Self:
        shape = -1, GROUPS, replicates[0].cells.shape[1]
        cells = np.reshape(sum(each.cells for each in replicates), shape) / len(replicates)
        # A product with ones is many times quicker than a sum down a narrow array.
        runs = np.stack(
            [np.ones(GROUPS) @ each.cells.reshape(shape) for each in replicates], axis=1
        )
        curves = np.stack([each.curve for each in replicates]).cumsum(axis=1)
        return cls(
            Totals(cells.sum(axis=0), runs.sum(axis=0)),
            Totals(cells, runs),
            Totals(curves.mean(axis=0), curves.sum(axis=2).swapaxes(0, 1)),
            np.stack([each.plays.sum(axis=0) for each in replicates]),
            np.stack([each.plays[POINTS // 10 :].sum(axis=0) for each in replicates]),
            np.asarray(sum(each.plays for each in replicates)),
        )

    @classmethod
    def of_fixed(cls, sums: Sums, rate: float) -> Self:
        """With no state to steer, acceptance is taken at its expectation: c·w for each row."""
        cells = sums.cells.copy()
        cells[:, [ACCEPTED, ACCEPTED_R]] = rate * cells[:, [W, WR]]
        # Its periods may be of unequal length, or be one. Share them out over equal ones.
        ends = np.r_[0, sums.curve[:, :, 0].sum(axis=1).cumsum()]
        marks = np.linspace(0, ends[-1], POINTS + 1)[:, None]
        done = np.clip((marks - ends[:-1]) / np.maximum(np.diff(ends), np.finfo(float).eps), 0, 1)
        curve, plays = (np.tensordot(np.diff(done, axis=0), part, 1) for part in sums[1:])
        return cls.of([Sums(cells, curve, plays)])
