"""A fixed policy, followed through the log in order, knowing only what earlier rows show.

Then h·(Γ − value) has mean 0 given the past, however the logger learnt. With h = v^−½, where
v = E Σ π²/e is the variance of a row's score Γ in units of the reward's, every row adds the same
variance, and the sum is close to normal.

The log has the logger's probability e of the logged action alone. So 1/e, an action's expected
wait, is taken as 1/p of its last row plus the rows that have offered it since: the posterior under
an exponential prior with mean p. Without those rows, an abandoned action would keep its weight.
"""

from typing import Any, NamedTuple

import numpy as np

from ope.data import Batch
from ope.models.predictions import Predictions
from ope.numerics.arrays import Codes, Floats, read_only
from ope.numerics.compiled import bare_kernel, inline
from ope.policies.fixed.rules import Choices
from ope.replay.rows import Rows, pack
from ope.replay.trace import Trace, new_trace

# A sum of a few terms is not normal. Where a whole log at the present e would hold fewer of the
# policy's rows than this, h falls as 1/v, so that one of them adds at most 1/20 of the variance.
FEWEST_ROWS = 20


class Past(NamedTuple):
    """What the rows so far show. The arrays are by action, and change in place."""

    rewards: Floats  # their sum; the last entry is for all actions together
    weights: Floats  # the sum of their sampling weights; likewise
    squares: Floats  # Σ π²
    wait: Floats  # plus `rows`, the estimate of 1/e
    rows: Floats  # one number
    length: float  # of the whole log

    @classmethod
    def empty(cls, actions: int, length: int) -> "Past":
        rewards, weights = np.zeros((2, actions + 1))
        wait = np.full(actions, float(actions))
        return cls(rewards, weights, np.zeros(actions), wait, np.zeros(1), float(length))


def trace_adaptive(choices: Choices, batch: Batch, past: Past) -> tuple[Rows, Trace]:
    """The next rows with their running predictions, and a trace whose `accepted` is h."""
    size, actions, none = len(batch), len(past.wait), np.zeros(0, dtype=np.int32)
    rows = pack(batch, Predictions(np.zeros((1, actions)), np.zeros(size, dtype=np.int32)))
    played = past.squares > 0
    probabilities: Any
    if choices.ndim == 1:
        action, probabilities = choices.astype(np.int32), np.zeros((0, actions))
        played[action[action >= 0]] = True
    else:
        action, probabilities = none, choices
        played |= choices.any(axis=0)
    trace, records = new_trace(np.arange(size, dtype=np.int32), none, action), rows.records.copy()
    support = np.flatnonzero(played).astype(np.int32)
    _follow(rows._replace(records=records), trace, read_only(probabilities), support, past)
    return rows._replace(records=read_only(records)), trace


@inline
def _mean(past: Past, action: int) -> float:
    """An action that is yet to be logged has the mean of all."""
    known = action if action >= 0 and past.weights[action] > 0 else len(past.wait)
    return past.rewards[known] / past.weights[known] if past.weights[known] > 0 else 0.0


@bare_kernel
def _follow(rows: Rows, trace: Trace, probabilities: Floats, support: Codes, past: Past) -> None:
    everything, offers_vary = len(past.wait), len(rows.available) == len(rows.records)
    for i in range(len(rows.records)):
        record, before = rows.records[i], past.rows[0]
        logged, variance = int(record.action), 0.0
        for action in support:
            variance += past.squares[action] * (past.wait[action] + before)
        trace.accepted[i] = 0.0  # until a reward is known, Γ has no baseline
        if variance > 0 and past.weights[everything] > 0:
            variance /= before
            trace.accepted[i] = 1 / np.sqrt(variance * (1 + FEWEST_ROWS * variance / past.length))

        record.predicted = _mean(past, logged)
        if len(probabilities):
            shares, expected = probabilities[min(i, len(probabilities) - 1)], 0.0
            for action in support:
                expected += shares[action] * _mean(past, action)
                past.squares[action] += shares[action] ** 2
            trace.probability[i], trace.expected[i] = shares[logged], expected
        else:
            chosen = trace.action[i]
            trace.probability[i], trace.expected[i] = chosen == logged, _mean(past, chosen)
            if chosen >= 0:
                past.squares[chosen] += 1.0

        sampling = rows.weight[i] if len(rows.weight) else 1.0
        for own in (np.int64(logged), np.int64(everything)):
            past.rewards[own] += sampling * record.reward
            past.weights[own] += sampling
        past.rows[0] += 1.0
        past.wait[logged] = 1 / record.propensity - past.rows[0]
        if offers_vary:
            for action in range(everything):
                past.wait[action] -= not rows.available[i, action]
