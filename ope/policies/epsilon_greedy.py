"""ε-greedy, with a constant or a decaying ε."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from ope.arrays import Floats
from ope.policies.arms import Arms, IndexPolicy
from ope.policies.base import register
from ope.policies.choice import share_best
from ope.policies.protocol import Decision, Setup


class State(NamedTuple):
    arms: Arms
    epsilon: float
    decay: float  # 0 for a constant ε


@register("epsilon-greedy")
@dataclass(frozen=True)
class EpsilonGreedy(IndexPolicy):
    """ε spread over all actions, the rest on the best mean.

    With `decay`, ε holds for that many steps and then falls as ε·decay/t. At ε = 1 this is the
    schedule of Auer, Cesa-Bianchi and Fischer (2002), with decay = cK/d².
    """

    epsilon: float = 0.1
    decay: float | None = None

    def check(self) -> None:
        self.require(0 <= self.epsilon <= 1, "epsilon", "between 0 and 1")
        self.require(self.decay is None or self.decay > 0, "decay", "above 0")

    def start(self, setup: Setup) -> State:
        return State(self.new_arms(setup), self.epsilon, self.decay or 0.0)

    @staticmethod
    def probabilities(state: State, decision: Decision, rng: Generator, out: Floats) -> None:
        arms = state.arms
        for action in range(len(out)):
            # Untried actions come first, then those with the fewest rewards still awaited.
            unseen = math.inf if arms.pulls[action] == 0 else 2.0**53 - arms.pulls[action]
            out[action] = arms.mean[action] if arms.seen[action] > 0 else unseen
        epsilon = state.epsilon
        if state.decay > 0:
            epsilon *= min(1.0, state.decay / decision.step)
        share_best(out, decision.available, epsilon)
