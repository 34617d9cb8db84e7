"""One replicate of one learner: its state, clock and awaited feedback."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numba.core.errors import NumbaError
from numpy.random import Generator

from ope.errors import LimitError, PolicyError
from ope.limits import MAX_STATE_BYTES
from ope.numerics.arrays import Codes, Floats, aligned, read_only
from ope.numerics.lanes import LANES
from ope.policies.base import Learner
from ope.policies.checks import as_probabilities
from ope.policies.custom import blaming
from ope.policies.protocol import Setup
from ope.replay.compile import loop_for
from ope.replay.feedback import new_waiting, waiting_bytes
from ope.replay.loop import RECORD, STEPS, Memory, Rows, Terms, Visits, decision_at


@dataclass(frozen=True)
class Deployment:
    """A learner and the conditions that it runs under."""

    learner: Learner
    setup: Setup
    longest_delay: int = 0
    batch: int = 1

    @classmethod
    def of(cls, learner: Learner, setup: Setup, longest_delay: int = 0, batch: int = 1) -> Self:
        horizon = min(setup.horizon, learner.restart or setup.horizon)
        setup = replace(setup, horizon=horizon, delayed=longest_delay > 0 or batch > 1)
        labelled = replace(learner, label=learner.title)
        return cls(labelled.resolved(setup), setup, longest_delay, batch)

    @property
    def capacity(self) -> int:
        """How many steps feedback can wait. A replay can run a little past its horizon."""
        longest = min(self.longest_delay + self.batch, 2 * self.setup.horizon + 100)
        return longest if self.setup.delayed else 0

    @property
    def carried(self) -> tuple[int, int]:
        """How many context and action features wait with a feedback."""
        sizes = self.setup.n_features, self.setup.n_action_features
        return sizes if self.learner.contextual else (0, 0)

    @property
    def bytes(self) -> int:
        held = waiting_bytes(self.capacity, sum(self.carried))
        return self.learner.state_bytes(self.setup) + held


def check_memory(deployments: list[Deployment], copies: int, besides: int = 0) -> None:
    """Refuse before allocating. `besides` is what each copy of each learner adds, in bytes."""
    total = copies * sum(each.bytes + besides for each in deployments)
    if total > MAX_STATE_BYTES:
        largest = max(deployments, key=lambda each: each.bytes)
        setup = largest.setup
        raise LimitError(
            f"The policies would need about {total / 2**30:,.1f} GB, and the limit is "
            f"{MAX_STATE_BYTES // 2**30} GB. The largest is {largest.learner.title}, on "
            f"{setup.n_actions:,} actions and {setup.n_features + setup.n_action_features:,} "
            "features. Use fewer --features, --replicates or policies, or linucb-shared, which "
            "has one model for all actions."
        )


class Agent:
    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.loop = loop_for(deployment.learner)
        learner, (low, high) = deployment.learner, deployment.setup.reward_range
        origin, far = (high, low) if deployment.setup.cost else (low, high)
        self.terms = Terms(
            origin, 1 / (far - origin), deployment.batch, learner.restart or -1, learner.contextual
        )
        self._start()

    def _start(self) -> None:
        deployment = self.deployment
        with blaming(deployment.learner.title):
            self.state: Any = deployment.learner.start(deployment.setup)
        self.memory = Memory(
            np.zeros(2, dtype=np.int64),
            new_waiting(deployment.capacity, *deployment.carried),
            np.zeros(deployment.setup.n_actions),
            np.zeros(LANES),
        )

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.state, twin.memory = _clone(self.state, {}), _clone(self.memory, {})
        return twin

    def run(
        self, mode: int, rows: Rows, visits: Visits, rng: Generator, begin: int, end: int
    ) -> None:
        """Make the visits from `begin` to `end`, and write what the policy did into `visits`."""
        title = self.deployment.learner.title
        while begin < end:
            if self.memory.clock[STEPS] == self.terms.last_step:
                self._start()
            with blaming(title):
                try:
                    begin = self.loop(
                        self.state, rng, self.memory, self.terms, mode, rows, visits, begin, end
                    )
                except NumbaError as error:
                    raise PolicyError(f"numba cannot compile {title}: {error}") from error
            if begin < 0:
                shares, step = self.memory.shares, self.memory.clock.sum() + 1
                offered = decision_at(rows, visits.order[-1 - begin], step).available
                as_probabilities(shares, shares.shape, offered, title, f"step {step}".format)


def _clone(value: Any, made: dict[int, Any]) -> Any:
    """A deep copy that is quick on a state's tuples, and keeps its large arrays aligned."""
    if isinstance(value, int | float):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_clone(each, made) for each in value))
    if type(value) is np.ndarray and not value.dtype.hasobject and id(value) not in made:
        made[id(value)] = aligned(value) if value.size > 256 else value.copy()
    return made[id(value)] if id(value) in made else copy.deepcopy(value, made)


def new_visits(order: Codes, chance: Floats) -> Visits:
    size = len(order)
    return Visits(order, chance, np.empty(size), np.empty(size), np.empty(size, dtype=np.int32))


def new_rows(
    n_actions: int,
    *,
    action: Codes,
    reach: Floats,
    rewards: Floats,
    model: Floats,
    model_row: Codes,
    **extras: Any,
) -> Rows:
    """`rewards` has one column as logged; in a simulation it has all, and `reach` is empty.

    What is None is filled in, and every array gets the one type that the loop is compiled for.
    """
    records = aligned(np.zeros(len(action), RECORD))
    records["model_row"] = model_row
    if len(reach):
        records["action"], records["reach"], records["reward"] = action, reach, rewards[:, 0]
        rewards = rewards[:0]
    few_models = np.zeros((n_actions if len(model) <= LANES else 0, LANES))
    if len(few_models):
        few_models[:, : len(model)] = model.T
    arrays = {
        "records": records,
        "rewards": rewards,
        "model": model,
        "few_models": few_models,
        "delay": np.zeros(1, dtype=np.int64),
        "context": np.zeros((1, 0)),
        "action_features": np.zeros((1, n_actions, 0)),
        "available": np.ones((1, n_actions), dtype=bool),
    }
    arrays |= {name: array for name, array in extras.items() if array is not None}
    return Rows(**{name: read_only(array) for name, array in arrays.items()})
