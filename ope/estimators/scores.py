"""Every row's scores, added into its group's sums."""

from typing import NamedTuple

import numpy as np

from ope.arrays import Codes, Floats, read_only
from ope.compiled import bare_kernel, inline, kernel
from ope.estimators.sums import (
    ACCEPTED,
    ACCEPTED_R,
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
from ope.logs import CLUSTERS, GROUPS, Chunk
from ope.models.reward import Predictions
from ope.models.survey import sampling_weights, weight_at

INVERSE, REWARD, RESIDUAL, CELL = range(4)  # the columns of `Facts.rows`


class Facts(NamedTuple):
    """What scoring needs to know of a chunk, whatever the policy."""

    rows: Floats  # side by side, so that a visit in random order touches one cache line
    weights: Floats
    thresholds: Floats


def facts_of(chunk: Chunk, predictions: Predictions, thresholds: Floats) -> Facts:
    cell = chunk.group if chunk.segment is None else chunk.group + chunk.segment * np.int32(GROUPS)
    arrays = chunk.action, chunk.reward, chunk.propensity, cell, *predictions
    return Facts(_gather(*map(read_only, arrays)), sampling_weights(chunk), thresholds)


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
def _add(
    sums: Sums, facts: Facts, i: int, point: int, logged: float, expected: float, weight: float
) -> np.uint32:
    """Score row i, whose action the policy gave the probability `logged`. Return its cell."""
    reward, residual = facts.rows[i, REWARD], facts.rows[i, RESIDUAL]
    ratio = logged * facts.rows[i, INVERSE]
    w, cell = weight * ratio, np.uint32(facts.rows[i, CELL])
    into = sums.cells[cell]
    into[ROWS] += weight
    into[W] += w
    into[WR] += w * reward
    into[MODEL] += weight * expected
    into[CORRECTION] += w * residual
    into[W2] += w * w
    cluster = cell % np.uint32(CLUSTERS)
    sums.curve[point, cluster, 0] += weight
    sums.curve[point, cluster, 1] += weight * expected + w * residual
    for level in range(len(facts.thresholds)):
        limit, at = facts.thresholds[level], PLAIN + 3 * level
        into[at + CLIPPED] += weight * min(ratio, limit) * reward
        into[at + SWITCHED] += w * residual * (ratio <= limit)
        into[at + SHRUNK] += w * residual / (1.0 + (ratio / limit) ** 2)
    return cell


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
    while begin < end:
        point = np.uint32((before + begin) * POINTS // total)
        stop = min(end, -(-(point + 1) * total // POINTS) - before)
        for visit in range(np.uint32(begin), np.uint32(stop)):
            i = np.uint32(order[visit])
            into = sums.cells[_add(sums, facts, i, point, logged[visit], expected[visit], 1.0)]
            accepted = 1.0 * (taken[visit] >= 0)
            into[ACCEPTED] += accepted
            into[ACCEPTED_R] += accepted * facts.rows[i, REWARD]
            sums.plays[point, np.uint32(max(taken[visit], 0))] += accepted
        begin = stop


@bare_kernel
def score_rows(sums: Sums, facts: Facts, period: Codes, logged: Floats, expected: Floats) -> None:
    """A fixed policy's rows."""
    for i in range(len(period)):
        weight = weight_at(facts.weights, i)
        _add(sums, facts, i, np.uint32(period[i]), logged[i], expected[i], weight)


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
