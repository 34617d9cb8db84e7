"""The loop that every learner runs in, for replay and for simulation alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ope.numerics.arrays import Codes, Counts, Floats, Mask
from ope.numerics.compiled import inline
from ope.numerics.lanes import AHEAD, LANES, NARROW, prefetch
from ope.policies.checks import TOLERANCE
from ope.policies.linear.ridge import dot
from ope.policies.protocol import Decision, Feedback
from ope.replay.feedback import Waiting, hold, release

LEARN = 0  # from the logged action with probability c·π/p or, in a simulation, from a drawn one
WARM = 1  # learn from every logged row at once
FROZEN = 2  # learn nothing

STEPS, WARM_STEPS = 0, 1  # the entries of a clock


# Side by side, so that a visit touches one cache line. A row is accepted with probability
# π(action) · reach, where reach is c / p.
RECORD = np.dtype(
    {
        "names": ["reach", "reward", "action", "model_row"],
        "formats": ["f8", "f8", "u4", "u4"],
        "itemsize": 32,  # padded, so that none straddles two lines
    },
    align=True,
)


class Rows(NamedTuple):
    """A block as the loop reads it. An array with one row stands for all rows."""

    records: NDArray[np.void]
    rewards: Floats  # rows × actions in a simulation; else empty
    delay: Counts  # in steps
    context: Floats
    action_features: Floats
    available: Mask
    model: Floats  # expected rewards: model[model_row, action]
    few_models: Floats  # the same as actions × LANES, if it has no more rows than that; else empty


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
    by_fold: Floats  # Σ π·model for each of `Rows.few_models`


@inline
def expectations(shares: Floats, models: Floats, out: Floats) -> None:
    """out = shares @ models, written so that the compiler keeps NARROW sums in one register."""
    for lane in range(0, LANES, NARROW):
        first = second = third = fourth = 0.0
        for action in range(len(shares)):
            first += shares[action] * models[action, lane]
            second += shares[action] * models[action, lane + 1]
            third += shares[action] * models[action, lane + 2]
            fourth += shares[action] * models[action, lane + 3]
        out[lane], out[lane + 1], out[lane + 2], out[lane + 3] = first, second, third, fourth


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


@inline
def skim(rows: Rows, visits: Visits, memory: Memory, visit: int, end: int) -> int:
    """With the probabilities unchanged, go on to the next accepted visit, or to the last."""
    at, last = np.uint64(visit), np.uint64(end - 1)
    while at < last:
        prefetch(rows.records, visits.order[min(at + np.uint64(AHEAD), last)])
        record = rows.records[np.uint32(visits.order[at])]
        probability = memory.shares[record["action"]]
        if visits.chance[at] < probability * record["reach"]:
            break
        visits.logged[at] = probability
        visits.expected[at] = memory.by_fold[record["model_row"]]
        visits.taken[at] = -1
        at += np.uint64(1)
    return np.int64(at)  # type: ignore[return-value]


def make_loop(
    probabilities: Callable[..., None],
    chosen: Callable[..., None],
    update: Callable[..., None],
    regime_of: Callable[..., int],
    *,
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
        by_fold = not each_row and len(rows.few_models) > 0
        simulated = len(rows.rewards) > 0
        stale, regime = True, -1
        visit = begin - 1
        while visit + 1 < end:
            visit += 1
            i: Any = np.uint32(visits.order[visit])  # unsigned spares the test for a negative
            soon = visits.order[min(visit + AHEAD, end - 1)]
            prefetch(rows.records, soon)
            if each_row:
                width = rows.context.shape[1]
                for offset in range(0, min(width, 64) + 7, 8):
                    prefetch(rows.context, soon * width + offset)
            step = clock[STEPS] + clock[WARM_STEPS] + 1

            if stale and not each_row:
                before, regime = regime, regime_of(state)
                stale = regime < 0 or regime != before
            if mode != WARM and (stale or each_row):
                decision = decision_at(rows, i, step)
                probabilities(state, decision, rng, shares)
                if distrust and not are_probabilities(shares, decision.available):
                    return -1 - visit
                stale = False
                if by_fold:
                    expectations(shares, rows.few_models, memory.by_fold)
            if by_fold and not simulated and mode != WARM:
                visit = skim(rows, visits, memory, visit, end)
                i = np.uint32(visits.order[visit])

            record = rows.records[i]
            action: Any = record["action"]
            raw = record["reward"]
            if mode == WARM:
                probability = 1.0 / record["reach"]
            else:
                if by_fold:
                    visits.expected[visit] = memory.by_fold[record["model_row"]]
                else:
                    visits.expected[visit] = dot(shares, rows.model[record["model_row"]])
                if simulated:
                    action = np.uint32(draw(shares, visits.chance[visit]))
                    raw = rows.rewards[i, action]
                probability = shares[action]
                visits.logged[visit] = probability
                visits.taken[visit] = -1
                if not simulated and visits.chance[visit] >= probability * record["reach"]:
                    continue
                visits.taken[visit] = action
                stale = True  # when frozen too: a policy that samples draws afresh
                if mode == FROZEN:
                    continue

            decision = decision_at(rows, i, step)
            taken: Any = np.int64(action)
            chosen(state, decision, taken)
            feedback = Feedback(
                step,
                step,
                taken,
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
