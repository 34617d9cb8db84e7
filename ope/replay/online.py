"""Online runs, in any world that can say what each action would have paid."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ope.numerics.arrays import Codes, Floats, Mask
from ope.replay.agent import Agent, new_rows, new_visits
from ope.replay.loop import FROZEN, LEARN

CELLS = 2**19  # steps × actions drawn at a time


class Scene(NamedTuple):
    """Some consecutive steps of a world."""

    means: Floats  # steps × actions: the expected reward
    rewards: Floats  # steps × actions: what would be paid
    context: Floats | None = None
    action_features: Floats | None = None
    available: Mask | None = None


class Played(NamedTuple):
    expected: Floats  # per step: the expected reward of the policy's probabilities
    actions: Codes


def scene_steps(n_actions: int, numbers_per_action: int = 1) -> int:
    """How many steps to draw at a time, so that a scene stays small."""
    return max(16, CELLS // (n_actions * max(1, numbers_per_action)))


def play(agent: Agent, scene: Scene, rng: Generator, delay: int = 0, learn: bool = True) -> Played:
    """Carry the agent's run on through the scene."""
    steps, n_actions = scene.means.shape
    order = np.arange(steps, dtype=np.int32)
    rows = new_rows(
        n_actions,
        action=np.zeros(steps, dtype=np.int32),
        reach=np.zeros(0),
        rewards=scene.rewards,
        delay=np.array([delay], dtype=np.int64),
        context=scene.context,
        action_features=scene.action_features,
        available=scene.available,
        model=scene.means,
        model_row=order,
    )
    visits = new_visits(order, rng.random(len(order)))
    agent.run(LEARN if learn else FROZEN, rows, visits, rng, 0, steps)
    return Played(visits.expected, visits.taken)
