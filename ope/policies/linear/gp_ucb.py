"""GP-UCB (Srinivas, Krause, Kakade and Seeger 2010), with a context (Krause and Ong 2011).

The kernel is k(actions' features)·k(contexts), with k = 1 + exp(−d² / 2·length²) and d² the mean
squared difference of standardised features. Each k is approximated by random Fourier features
(Rahimi and Recht 2007), which makes this LinUCB on sines and cosines, at a fixed cost per step.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from ope.numerics.arrays import Floats
from ope.numerics.compiled import inline
from ope.numerics.waves import to_waves
from ope.policies.base import Learner, register
from ope.policies.choice import share_best
from ope.policies.linear import joint, linucb, ridge
from ope.policies.linear.joint import Joint
from ope.policies.linear.linucb import LinUCB
from ope.policies.protocol import Decision, Feedback, Setup


class FourierFeatures(NamedTuple):
    frequency: Floats  # waves × raw features
    phase: Floats  # waves × actions, or × 1 for a context; holds the centres and the action table


class State(NamedTuple):
    context: FourierFeatures
    own: FourierFeatures
    model: Joint


class Separate(NamedTuple):
    context: FourierFeatures
    terms: Floats
    linear: linucb.State


def new_fourier(
    count: int, length: float, center: Floats, scale: Floats, table: Floats
) -> FourierFeatures:
    own, size = len(center), len(center) + table.shape[1]
    # A fixed seed: the waves are part of the policy, and the same in every replicate.
    frequency = np.random.default_rng(size).standard_normal((count, size))
    frequency /= length * math.sqrt(max(size, 1))
    raw = frequency[:, :own] / scale
    phase = np.tile(-(raw @ center)[:, None], len(table))
    for column, weights in zip(table.T, frequency.T[own:], strict=True):
        phase += np.outer(weights, column)  # unlike a matrix product, equal rows stay equal
    return FourierFeatures(np.ascontiguousarray(raw), phase)


@inline
def place(fourier: FourierFeatures, action: int, features: Floats, out: Floats) -> None:
    count = len(fourier.phase)
    for wave in range(count):
        angle = fourier.phase[wave, action] + ridge.dot(fourier.frequency[wave], features)
        out[2 * wave] = out[2 * wave + 1] = angle
    to_waves(out[: 2 * count], 1.0 / math.sqrt(max(count, 1)))


@inline
def expand(state: State, action: int, context: Floats, features: Floats) -> None:
    place(state.context, 0, context, state.model.v[1:])
    place(state.own, action, features, state.model.u[1:, action])
    joint.expand(state.model, action)


@register("gp-ucb")
@dataclass(frozen=True)
class GPUCB(Learner):
    """A Gaussian process's mean + α·width, for rewards that are not linear.

    `ridge` is the variance of the noise over that of the kernel, and the width is the posterior's
    standard deviation over the noise's. Actions that have no features get a process each.
    """

    contextual: ClassVar[bool] = True
    alpha: float = 1.0
    length: float = 1.0
    ridge: float = 1.0
    waves: int = 16
    pending: bool = True

    def check(self) -> None:
        self.require(self.alpha >= 0, "alpha", "0 or more")
        self.require(self.length >= 1e-6, "length", "at least 1e-6")
        self.require(self.ridge > 0, "ridge", "above 0")
        self.require(self.waves >= 2, "waves", "at least 2")

    def resolved(self, setup: Setup) -> "GPUCB":
        if self._counts(setup)[0]:
            return self
        return SeparateGPs(label=self.title, **self.parameters())

    def _counts(self, setup: Setup) -> tuple[int, int]:
        """The waves for actions and for contexts; half each if both have features."""
        actions = setup.n_action_features + setup.action_table.shape[1] > 0
        contexts = setup.n_features > 0
        each = self.waves // max(1, actions + contexts)
        return each * actions, each * contexts

    def _context(self, setup: Setup) -> FourierFeatures:
        count = self._counts(setup)[1]
        return new_fourier(count, self.length, setup.center, setup.scale, np.zeros((1, 0)))

    def state_bytes(self, setup: Setup) -> int:
        u, v = (1 + 2 * count for count in self._counts(setup))
        waves = 8 * self.waves * (setup.n_actions + setup.n_features + setup.n_action_features)
        return joint.joint_bytes(setup.n_actions, u, v) + waves

    def start(self, setup: Setup) -> State:
        count, context = self._counts(setup)[0], self._context(setup)
        own = new_fourier(
            count, self.length, setup.action_center, setup.action_scale, setup.action_table
        )
        u = np.ones((1 + 2 * count, setup.n_actions))
        u[1::2], u[2::2] = np.cos(own.phase), np.sin(own.phase)
        u[1:] /= math.sqrt(count)
        pending = self.pending and setup.delayed
        model = joint.new_joint(u, 1 + 2 * len(context.phase), self.ridge, self.alpha, pending)
        return State(context, own, model)

    @staticmethod
    def probabilities(state: State, decision: Decision, rng: Generator, out: Floats) -> None:
        model, per_row = state.model, state.own.frequency.shape[1] > 0
        place(state.context, 0, decision.context, model.v[1:])
        for action in range(len(out) if per_row else 0):
            if decision.available[action]:
                place(state.own, action, decision.action_features[action], model.u[1:, action])
        joint.indices(model, len(model.v) == 1 and not per_row, out)
        share_best(out, decision.available)

    @staticmethod
    def chosen(state: State, decision: Decision, action: int) -> None:
        if state.model.pending:
            expand(state, action, decision.context, decision.action_features[action])
            joint.narrow(state.model, state.model.inverse)

    @staticmethod
    def update(state: State, feedback: Feedback) -> None:
        expand(state, feedback.action, feedback.context, feedback.action_features)
        joint.learn(state.model, feedback.reward)


linear_probabilities = inline(LinUCB.probabilities)
linear_chosen, linear_update = inline(LinUCB.chosen), inline(LinUCB.update)


@inline
def in_fourier(state: Separate, decision: Decision) -> Decision:
    place(state.context, 0, decision.context, state.terms)
    return Decision(decision.step, state.terms, decision.action_features, decision.available)


@dataclass(frozen=True)
class SeparateGPs(GPUCB):
    """What gp-ucb resolves to when the actions have no features."""

    name = "gp-ucb"

    def _linear(self, setup: Setup) -> tuple[LinUCB, Setup]:
        size = 2 * self._counts(setup)[1]
        policy = LinUCB(alpha=self.alpha, ridge=self.ridge, pending=self.pending)
        return policy, replace(setup, center=np.zeros(size), scale=np.ones(size))

    def state_bytes(self, setup: Setup) -> int:
        policy, mapped = self._linear(setup)
        return policy.state_bytes(mapped) + 8 * self.waves * setup.n_features

    def start(self, setup: Setup) -> Separate:  # type: ignore[override]
        policy, mapped = self._linear(setup)
        return Separate(self._context(setup), np.zeros(mapped.n_features), policy.start(mapped))

    @staticmethod
    def probabilities(state: Separate, decision: Decision, rng: Generator, out: Floats) -> None:  # type: ignore[override]
        linear_probabilities(state.linear, in_fourier(state, decision), rng, out)

    @staticmethod
    def chosen(state: Separate, decision: Decision, action: int) -> None:  # type: ignore[override]
        if state.linear.models.pending:
            linear_chosen(state.linear, in_fourier(state, decision), action)

    @staticmethod
    def update(state: Separate, feedback: Feedback) -> None:  # type: ignore[override]
        place(state.context, 0, feedback.context, state.terms)
        step, now, action, reward, raw, probability, _, features = feedback
        mapped = Feedback(step, now, action, reward, raw, probability, state.terms, features)
        linear_update(state.linear, mapped)
