"""Disjoint LinUCB (Li, Chu, Langford and Schapire 2010)."""

from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from ope.numerics import lanes
from ope.numerics.arrays import Floats
from ope.numerics.lanes import LANES
from ope.policies.base import register
from ope.policies.choice import share_best
from ope.policies.linear.disjoint import LinearPolicy, Models, predict
from ope.policies.protocol import Decision, Setup


class State(NamedTuple):
    models: Models
    alpha: float


@register("linucb")
@dataclass(frozen=True)
class LinUCB(LinearPolicy):
    """One ridge model per action: the highest xᵀθ + α·√(xᵀA⁻¹x)."""

    alpha: float = 1.0

    def check(self) -> None:
        super().check()
        self.require(self.alpha >= 0, "alpha", "0 or more")

    def start(self, setup: Setup) -> State:
        return State(self.new_models(setup), self.alpha)

    @staticmethod
    def probabilities(state: State, decision: Decision, rng: Generator, out: Floats) -> None:
        models = state.models
        predict(models, decision)
        for at in range(0, len(out), LANES):  # the means and variances are padded
            width = lanes.spread(state.alpha) * lanes.sqrt(lanes.load(models.variances, at))
            index = lanes.load(models.means, at) + width
            lanes.store_some(out, at, lanes.first(len(out) - at), index)
        share_best(out, decision.available)
