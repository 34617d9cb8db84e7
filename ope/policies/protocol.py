"""What a learning policy is told. These objects are public, and may gain fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ope.numerics.arrays import Codes, Floats, Mask


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What is known before the first step. Everywhere else an action is an index into `actions`."""

    actions: tuple[str, ...]
    horizon: int
    reward_range: tuple[float, float]  # in the log's units
    cost: bool  # lower raw rewards are better
    binary: bool  # every scaled reward is 0 or 1
    delayed: bool  # feedback may arrive after later decisions
    center: Floats  # mean of each context feature
    scale: Floats  # and its standard deviation, never 0
    action_center: Floats  # the same for the features that each row gives each action
    action_scale: Floats
    action_table: Floats  # actions × fixed features, standardised
    action_columns: Mapping[str, tuple[str, ...]]  # the action table's columns, as text
    draw_order: Codes  # draw random numbers in this order, and renaming actions changes nothing

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def n_features(self) -> int:
        return len(self.center)

    @property
    def n_action_features(self) -> int:
        return len(self.action_center)


class Decision(NamedTuple):
    """One occasion to choose."""

    step: int  # counted from 1
    context: Floats
    action_features: Floats  # actions × features
    available: Mask


class Feedback(NamedTuple):
    """The outcome of an earlier choice."""

    step: int  # at which the action was chosen
    now: int  # the latest step so far; later than `step` under delay or batches
    action: int
    reward: float  # scaled to [0, 1]; higher is better, for costs too
    raw_reward: float  # as logged
    probability: float  # the policy's own, when it chose
    context: Floats
    action_features: Floats  # of the chosen action
