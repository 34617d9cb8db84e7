"""One pass finds how the paired DR lift would vary under loggers that explore more.

A logger μ that explores a share ε becomes ν = (1 − ε)·μ + ε·uniform. A logged row then stands for
ν/μ rows, which takes only its own propensity. With Δ = candidate − reference and a reward model q,
the row's term of the lift is D = G + Δ/ν·(r − q). G is ΣΔ·q against a policy. Against the logger's
own mean Δ = π − ν, and G = Σπ·q − q.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ope.data import GROUPS, Batch
from ope.data.plan import in_row_order
from ope.inference.moments import Moments
from ope.models.deficiency import ROUNDING
from ope.numerics.arrays import Floats
from ope.policies.fixed.rules import Choices, Rule
from ope.runs.job import Job

CELLS = 2**20  # rows × actions at a time
MORE, LESS, ALIKE = range(3)  # whether the candidate plays a cell more often than the reference
# A power of the sampling weight goes with each power of a term. h is the reward less its floor.
SUMS = (
    *("share", "D", "candidate", "reference", "gap", "gap·h"),
    *("w²", "w²D", "w²D²", "w³", "w³D", "w³D²", "w³D³"),
    *("B²", "B²h²", "B²e²", "candidate²", "reference²"),
)
BY_GROUP = ("w", "D", "B")


class Pilot(NamedTuple):
    """What is summed. With no reference among the rules it is the logger."""

    job: Job
    rules: Sequence[Rule]  # the candidate's, then the reference's
    explored: Sequence[float]  # the first is 0
    floor: float
    pooled: float  # the variance of a reward that the log cannot show
    strays: bool  # whether a policy plays a label that is not among the log's actions


class PilotSums(NamedTuple):
    loggers: Moments  # loggers × MORE, LESS and ALIKE
    groups: Moments  # of the logger as it is
    apart: float  # rows' worth of choices in which the two differ

    def merged(self, other: "PilotSums") -> "PilotSums":
        return PilotSums(
            self.loggers + other.loggers, self.groups + other.groups, self.apart + other.apart
        )


class Cells(NamedTuple):
    """Pairs of a row and an action."""

    stands_for: Floats  # rows, for each unit of the chance that a logger gives the action
    weight: Floats
    propensity: Floats
    uniform: Floats
    chances: list[Floats]  # of each rule
    expected: Floats  # Σπ·q, less the reference's if that is a policy
    predicted: Floats
    reward: Floats
    variance: Floats | float  # about `reward`, where that is only a guess


def sum_part(pilot: Pilot, part: int) -> PilotSums:
    job, apart = pilot.job, 0.0
    loggers, groups = Moments.zeros(SUMS, len(pilot.explored), 3), Moments.zeros(BY_GROUP, GROUPS)
    columns = [column for rule in pilot.rules for column in rule.columns]
    context = job.model.contextual or any(rule.context for rule in pilot.rules)
    step = max(CELLS // len(job.log.actions), 1)
    for stored in job.log.batches(context=context, columns=columns, part=part):
        whole = in_row_order([stored])
        for batch in (whole.take(slice(at, at + step)) for at in range(0, len(whole), step)):
            seen, unseen, differing = _cells(pilot, batch)
            apart += float(seen.weight @ differing)
            for index, share in enumerate(pilot.explored):
                term, factor = _add(loggers, index, seen, share, pilot.floor)
                if share and len(unseen.weight):
                    _add(loggers, index, unseen, share, pilot.floor)
                if index == 0:
                    for name, each in zip(
                        BY_GROUP, np.array([np.ones(len(term)), term, factor]), strict=True
                    ):
                        groups[name][:] += np.bincount(batch.group, seen.weight * each, GROUPS)
    return PilotSums(loggers, groups, apart)


def _chances(choices: Choices, rows: int, width: int) -> Floats:
    """Rows × actions. A label that the log lacks, −1, takes the last place."""
    table = np.zeros((rows, width))
    if choices.ndim == 1:
        table[np.arange(rows), choices.astype(np.intp)] = 1
    else:
        table[:, : choices.shape[1]] = choices
    return table


def _cells(pilot: Pilot, batch: Batch) -> tuple[Cells, Cells, Floats]:
    """The logged cells, those without support, and how far the two differ in each row."""
    job, size, p = pilot.job, len(batch), batch.propensity
    table, model_row = job.model.predict(batch)
    model = np.c_[table, table.mean(axis=1)][model_row] if pilot.strays else table[model_row]
    width, logged = model.shape[1], (np.arange(size), batch.action)
    chances = [_chances(rule.choose(batch), size, width) for rule in pilot.rules]
    gaps = chances[0] - chances[1] if len(chances) > 1 else chances[0]
    expected = np.einsum("ia,ia->i", gaps, model)
    offered = np.ones((1, width), bool) if batch.available is None else batch.available
    uniform = np.broadcast_to(1 / offered.sum(axis=1), size)
    weight = np.ones(size) if batch.weight is None else batch.weight
    own = [each[logged] for each in chances]
    seen = Cells(1 / p, weight, p, uniform, own, expected, model[logged], batch.reward, 0.0)
    if len(chances) > 1:
        differing = np.abs(gaps).sum(axis=1) / 2
    else:
        differing = np.where(own[0] < p * (1 - ROUNDING), 1 - own[0] / p, 0.0)

    lacking = _unsupported(pilot, batch, width) * offered
    at, action = np.nonzero(lacking)
    guess, none = model[at, action], np.zeros(len(at))
    variance = guess * (1 - guess) if job.log.binary else pilot.pooled
    own = [each[at, action] for each in chances]
    shared = weight[at], none, uniform[at], own, expected[at], guess, guess, variance
    return seen, Cells(lacking[at, action], *shared), differing


def _unsupported(pilot: Pilot, batch: Batch, width: int) -> Floats:
    """Rows × actions: on average 1 where the logger had no chance of the action, and else 0.

    The rows are counted as in `ope.inference.unsupported`.
    """
    lacking, deficiency = np.zeros((len(batch), width)), pilot.job.scoring.deficiency
    if deficiency:
        at = np.flatnonzero(deficiency.rows(batch))
        p = batch.propensity[at]
        even = np.abs(np.rint(1 / p) * p - 1) < ROUNDING
        lacking[at] = np.where(even, 1, 1 / p)[:, None]
        lacking[at, batch.action[at]] = np.where(even, 1 - np.rint(1 / p), 0)
    lacking[:, pilot.job.unlogged] = 1
    lacking[:, len(pilot.job.log.actions) :] = 1
    return lacking


def _add(
    into: Moments, index: int, cells: Cells, share: float, floor: float
) -> tuple[Floats, Floats]:
    """Returns each cell's D, and its B = Δ/ν."""
    logger = (1 - share) * cells.propensity + share * cells.uniform
    candidate, reference, *_ = *cells.chances, logger
    gap, error, height = candidate - reference, cells.reward - cells.predicted, cells.reward - floor
    factor = gap / logger
    term = cells.expected + factor * error - (cells.predicted if len(cells.chances) == 1 else 0)
    once = cells.stands_for * cells.weight
    first = once * logger
    second = first * cells.weight
    third, noise = second * cells.weight, second * factor**2
    guessed, square = factor**2 * cells.variance, term * term
    values = (
        *(first, first * term, once * candidate, once * reference, once * gap, once * gap * height),
        *(second, second * term, second * (square + guessed)),
        *(third, third * term, third * square, third * square * term),
        *(noise, noise * (height**2 + cells.variance), noise * (error**2 + cells.variance)),
        *(second * (candidate / logger) ** 2, second * (reference / logger) ** 2),
    )
    kinds = np.array([gap > 0, gap < 0, gap == 0], dtype=float)
    for name, each in zip(SUMS, values, strict=True):
        into[name][index] += np.einsum("ki,i->k", kinds, each)
    return term, factor
