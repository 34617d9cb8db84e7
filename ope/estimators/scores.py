"""Every row's scores, added into its group's sums."""

from typing import NamedTuple

import numpy as np

from ope.data import CLUSTERS, GROUPS, Batch
from ope.inference.sums import (
    CLIPPED,
    CORRECTION,
    MODEL,
    PLAIN,
    POINTS,
    ROWS,
    SHRUNK,
    SWITCHED,
    W2,
    WR,
    Sums,
    W,
)
from ope.models.reward import Predictions
from ope.models.survey import sampling_weights, weight_at
from ope.numerics.arrays import Codes, Floats, read_only
from ope.numerics.compiled import bare_kernel, inline, kernel
from ope.numerics.lanes import AHEAD, add_at, prefetch

INVERSE, REWARD, RESIDUAL, CELL = range(4)  # the columns of `Facts.rows`


class Facts(NamedTuple):
    """What scoring needs to know of a batch, whatever the policy."""

    rows: Floats  # side by side, so that a visit in random order touches one cache line
    weights: Floats
    thresholds: Floats


def facts_of(batch: Batch, predictions: Predictions, thresholds: Floats) -> Facts:
    cell = batch.group if batch.segment is None else batch.group + batch.segment * np.int32(GROUPS)
    arrays = batch.action, batch.reward, batch.propensity, cell, *predictions
    return Facts(_gather(*map(read_only, arrays)), sampling_weights(batch), thresholds)


@kernel
def _gather(
    action: Codes, reward: Floats, propensity: Floats, cell: Codes, model: Floats, model_row: Codes
) -> Floats:
    rows = np.empty((len(action), 4))
    for i in range(len(action)):
        rows[i, INVERSE] = 0.0 if np.isnan(propensity[i]) else 1.0 / propensity[i]
        rows[i, REWARD] = reward[i]
        rows[i, RESIDUAL] = reward[i] - model[np.uint32(model_row[i]), np.uint32(action[i])]
        rows[i, CELL] = cell[i]
    return rows


@inline
def _place(sums: Sums, facts: Facts, i: int) -> int:
    """The flat offset of row i's cell."""
    return int(facts.rows[np.uint32(i), CELL]) * sums.cells.shape[1]


@inline
def _add(
    sums: Sums, place: int, row: Floats, logged: float, expected: float, weight: float, kept: float
) -> float:
    """Add a row whose action the policy gave the probability `logged`. Return its DR score."""
    w, reward = weight * logged * row[INVERSE], row[REWARD]
    model, correction = weight * expected, w * row[RESIDUAL]
    # In the order of the sums' columns.
    add_at(
        sums.cells, place, (weight, w, w * reward, model, correction, w * w, kept, kept * reward)
    )
    return model + correction


@inline
def _mark(sums: Sums, point: int, sign: float) -> None:
    """Add or subtract the rows and DR scores so far at a point of the curve."""
    for first in range(0, len(sums.cells), CLUSTERS):
        for cluster in range(CLUSTERS):
            cell = sums.cells[np.uint32(first + cluster)]
            sums.curve[point, cluster, 0] += sign * cell[ROWS]
            sums.curve[point, cluster, 1] += sign * (cell[MODEL] + cell[CORRECTION])


@inline
def _add_thresholded(sums: Sums, facts: Facts, i: int, logged: float, weight: float) -> None:
    row = facts.rows[i]
    ratio = logged * row[INVERSE]
    correction = weight * ratio * row[RESIDUAL]
    for level, limit in enumerate(facts.thresholds):
        into = sums.cells[np.uint32(row[CELL]), PLAIN + 3 * level :]
        into[CLIPPED] += weight * min(ratio, limit) * row[REWARD]
        into[SWITCHED] += correction * (ratio <= limit)
        into[SHRUNK] += correction / (1.0 + (ratio / limit) ** 2)


@bare_kernel
def score_visits(
    sums: Sums,
    facts: Facts,
    order: Codes,
    logged: Floats,
    expected: Floats,
    taken: Codes,
    begin: int,
    end: int,
    before: int,
    total: int,
) -> None:
    """A learner's visits. `before` of the run's `total` visits came ahead of this block's."""
    if len(facts.thresholds):
        for visit in range(begin, end):
            _add_thresholded(sums, facts, order[visit], logged[visit], 1.0)
    while begin < end:
        point = (before + begin) * POINTS // total
        stop = min(end, -(-(point + 1) * total // POINTS) - before)
        plays, last = sums.plays[point], np.uint32(stop - 1)
        _mark(sums, point, -1.0)
        # Each place is worked out a visit early: a processor may hold back every load until
        # it knows where the stores before it go.
        place = _place(sums, facts, order[begin])
        for visit in range(np.uint32(begin), np.uint32(stop)):
            prefetch(facts.rows, 4 * order[min(np.uint32(visit + AHEAD), last)])
            following = _place(sums, facts, order[min(np.uint32(visit + 1), last)])
            row, accepted = facts.rows[np.uint32(order[visit])], taken[visit] >= 0
            _add(sums, place, row, logged[visit], expected[visit], 1.0, 1.0 * accepted)
            if accepted:
                plays[np.uint32(taken[visit])] += 1.0
            place = following
        _mark(sums, point, 1.0)
        begin = stop


@bare_kernel
def score_rows(sums: Sums, facts: Facts, period: Codes, logged: Floats, expected: Floats) -> None:
    """A fixed policy's rows."""
    for i in range(len(period)):
        row, weight = facts.rows[i], weight_at(facts.weights, i)
        score = _add(sums, _place(sums, facts, i), row, logged[i], expected[i], weight, 0.0)
        cluster = np.uint32(row[CELL]) % np.uint32(CLUSTERS)
        add_at(sums.curve, 2 * (period[i] * CLUSTERS + cluster), (weight, score))
    if len(facts.thresholds):
        for i in range(len(period)):
            _add_thresholded(sums, facts, i, logged[i], weight_at(facts.weights, i))


@bare_kernel
def score_actions(sums: Floats, rewards: Floats, facts: Facts, action: Codes, slot: Codes) -> None:
    """The weighted sums of always playing one action, for each action that has a slot.

    `rewards` gets each cell's rows and plain reward: the logger's own sums.
    """
    for i in range(len(action)):
        weight, cell = weight_at(facts.weights, i), np.uint32(facts.rows[i, CELL])
        rewards[cell, 0] += weight
        rewards[cell, 1] += weight * facts.rows[i, REWARD]
        at = slot[np.uint32(action[i])]
        if at >= 0:
            w, into = weight * facts.rows[i, INVERSE], sums[np.uint32(at), cell % np.uint32(GROUPS)]
            into[W] += w
            into[WR] += w * facts.rows[i, REWARD]
            into[CORRECTION] += w * facts.rows[i, RESIDUAL]
            into[W2] += w * w
