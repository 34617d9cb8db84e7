"""The loop that every learner runs in, for replay and for simulation alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ope.arrays import Codes, Counts, Floats, Mask
from ope.compiled import inline
from ope.lanes import prefetch
from ope.policies.checks import TOLERANCE
from ope.policies.protocol import Decision, Feedback
from ope.replay.feedback import Waiting, hold, release

LEARN = 0  # from the logged action with probability c·π/p or, in a simulation, from a drawn one
WARM = 1  # learn from every logged row at once
FROZEN = 2  # learn nothing

STEPS, WARM_STEPS = 0, 1  # the entries of a clock
AHEAD = 12  # rows are visited in random order, so each is fetched this many visits early


class Rows(NamedTuple):
    """A block as the loop reads it. An array with one row stands for all rows."""

    action: Codes
    reach: Floats  # c / p: a row is accepted with probability π(action) · reach; empty if simulated
    rewards: Floats  # rows × 1 as logged, or rows × actions in a simulation
    delay: Counts  # in steps
    context: Floats
    action_features: Floats
    available: Mask
    model: Floats  # expected rewards: model[model_row[i], action]
    model_row: Codes


class Visits(NamedTuple):
    """One replicate's way through a block, and what the policy did at each visit."""

    order: Codes
    chance: Floats  # uniform on [0, 1)
    logged: Floats  # π(logged action)
    expected: Floats  # Σ π·model
    taken: Codes  # the action that it learnt from, or −1


class Terms(NamedTuple):
    origin: float  # (raw reward − origin) · slope is the scaled reward
    slope: float
    batch: int
    last_step: int  # return once this step is done, so that the learner can restart
    contextual: bool


class Memory(NamedTuple):
    """What the loop keeps between calls, beside the policy's own state."""

    clock: Counts
    waiting: Waiting
    shares: Floats  # the latest probabilities
    by_fold: Floats  # Σ π·model for each row of a small model


@inline
def expectation(shares: Floats, rewards: Floats) -> float:
    total = 0.0
    for action in range(len(shares)):
        total += shares[action] * rewards[action]
    return total


@inline
def draw(shares: Floats, chance: float) -> int:
    last = 0
    for action in range(len(shares)):
        if shares[action] > 0:
            last = action
            chance -= shares[action]
            if chance < 0:
                break
    return last


@inline
def are_probabilities(shares: Floats, available: Mask) -> bool:
    total = 0.0
    for action in range(len(shares)):
        if not shares[action] >= 0 or (shares[action] > 0 and not available[action]):
            return False
        total += shares[action]
    return abs(total - 1.0) <= TOLERANCE


@inline
def decision_at(rows: Rows, i: int, step: int) -> Decision:
    return Decision(
        step,
        rows.context[min(i, len(rows.context) - 1)],
        rows.action_features[min(i, len(rows.action_features) - 1)],
        rows.available[min(i, len(rows.available) - 1)],
    )


def make_loop(
    probabilities: Callable[..., None],
    chosen: Callable[..., None],
    update: Callable[..., None],
    distrust: bool,
) -> Callable[..., int]:
    """The loop around one policy's functions; it runs as plain Python too."""

    def loop(
        state: Any,
        rng: Generator,
        memory: Memory,
        terms: Terms,
        mode: int,
        rows: Rows,
        visits: Visits,
        begin: int,
        end: int,
    ) -> int:
        """Return the next visit to make, or −1 − visit where the probabilities were invalid."""
        shares, clock, waiting = memory.shares, memory.clock, memory.waiting
        each_row = terms.contextual or len(rows.available) > 1
        by_fold = not each_row and len(rows.model) <= len(memory.by_fold)
        simulated = len(rows.reach) == 0
        stale = True
        for visit in range(begin, end):
            i = np.uint32(visits.order[visit])
            if each_row:
                soon = visits.order[min(visit + AHEAD, end - 1)]
                width = rows.context.shape[1]
                for offset in range(0, min(width, 64) + 7, 8):
                    prefetch(rows.context, soon * width + offset)
            step = clock[STEPS] + clock[WARM_STEPS] + 1
            action = rows.action[i]

            if mode == WARM:
                probability = 1.0 / rows.reach[i]
            else:
                if stale or each_row:
                    decision = decision_at(rows, i, step)
                    probabilities(state, decision, rng, shares)
                    if distrust and not are_probabilities(shares, decision.available):
                        return -1 - visit
                    if by_fold:
                        for fold in range(len(rows.model)):
                            memory.by_fold[fold] = expectation(shares, rows.model[fold])
                    stale = False
                model_row = np.uint32(rows.model_row[i])
                if by_fold:
                    visits.expected[visit] = memory.by_fold[model_row]
                else:
                    visits.expected[visit] = expectation(shares, rows.model[model_row])
                if simulated:
                    action = draw(shares, visits.chance[visit])
                probability = shares[np.uint32(action)]
                visits.logged[visit] = probability
                visits.taken[visit] = -1
                if not simulated and visits.chance[visit] >= probability * rows.reach[i]:
                    continue
                visits.taken[visit] = action
                stale = True  # when frozen too: a policy that samples draws afresh
                if mode == FROZEN:
                    continue

            decision = decision_at(rows, i, step)
            chosen(state, decision, action)
            raw = rows.rewards[i, min(action, rows.rewards.shape[1] - 1)]
            feedback = Feedback(
                step,
                step,
                np.int64(action),
                min(1.0, max(0.0, (raw - terms.origin) * terms.slope)),
                raw,
                probability,
                decision.context,
                decision.action_features[action],
            )
            clock[WARM_STEPS if mode == WARM else STEPS] += 1
            if mode == WARM or len(waiting.next) == 0:
                update(state, feedback)
            else:
                now = clock[STEPS]
                due = now + rows.delay[min(i, len(rows.delay) - 1)]
                hold(waiting, feedback, now, -(-due // terms.batch) * terms.batch)
                while waiting.first[now % len(waiting.next)] >= 0:
                    update(state, release(waiting, now, step))
            if clock[STEPS] == terms.last_step:
                return visit + 1
        return end

    return loop
