"""A figure that is known to lie between estimates which err in opposite directions."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ope.inference.estimate import Estimate, Interval, Numbers


@dataclass(frozen=True)
class Bracket:
    """A learner's score on rows that it never met is too low, and on those that it met too high.

    A sum or a difference keeps every pairing of the ends, so that its interval starts from the
    most cautious one: a leader's held-out score against its rival's in-sample score.
    """

    ends: tuple[Estimate, ...]

    @property
    def value(self) -> Numbers:
        return sum(end.value for end in self.ends) / len(self.ends)

    @property
    def withheld(self) -> bool:
        return any(end.withheld for end in self.ends)

    @property
    def below(self) -> Numbers:
        return reduce(np.maximum, (end.below for end in self.ends))

    def __add__(self, other: "Figure") -> "Bracket":
        others = other.ends if isinstance(other, Bracket) else (other,)
        return Bracket(tuple(mine + theirs for mine in self.ends for theirs in others))

    def __radd__(self, other: Estimate) -> "Bracket":
        return self + other

    def __neg__(self) -> "Bracket":
        return Bracket(tuple(-end for end in self.ends))

    def __sub__(self, other: "Figure") -> "Bracket":
        return self + -other

    def __rsub__(self, other: Estimate) -> "Bracket":
        return -self + other

    def times(self, factor: Numbers) -> "Bracket":
        return Bracket(tuple(end.times(factor) for end in self.ends))

    def interval(self, confidence: Numbers) -> Interval:
        _, lows, highs = zip(*(end.interval(confidence) for end in self.ends), strict=True)
        low, high = reduce(np.minimum, lows), reduce(np.maximum, highs)
        return Interval(self.value, low, high).without_value(self.withheld)


Figure = Estimate | Bracket
