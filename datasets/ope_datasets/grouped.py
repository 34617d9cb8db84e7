"""A catalogue whose items matter through their group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from ope.numerics.arrays import Counts, Floats
from ope.replay.online import Scene
from ope_datasets.base import World, coins, labels
from ope_datasets.checks import number, settle, whole

TASTES = 4


@dataclass(frozen=True)
class Grouped(World):
    """Items in groups. Clicks follow the user's taste for the group, and the item by `spread`."""

    actions: Any = 200  # given as a number, and kept as labels
    groups: int = 10
    spread: float = 0.0  # an item's rate is its group's, plus or minus up to this
    seed: int = 0

    binary = True

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, actions=labels(self.actions), seed=whole("seed", self.seed))
        settle(
            self,
            groups=whole("groups", self.groups, 2, len(self.actions)),
            spread=number("spread", self.spread, 0, 0.2),
        )

    @property
    def group(self) -> Counts:
        return np.arange(len(self.actions)) % self.groups

    @property
    def quality(self) -> Floats:
        """Of each item, from −1 to 1. The action table does not show it."""
        return np.random.default_rng([self.seed, 1]).uniform(-1, 1, len(self.actions))

    @property
    def rates(self) -> Floats:
        """Tastes × items. Each taste is as common as the others, and the log has it as x0."""
        liking = np.random.default_rng(self.seed).uniform(0.2, 0.6, (TASTES, self.groups))
        return np.asarray(liking[:, self.group] + self.spread * self.quality)

    @property
    def action_table(self) -> pl.DataFrame:
        return pl.DataFrame({"action": self.actions, "group": [f"g{x}" for x in self.group]})

    def outcomes(self, progress: Floats, rng: Generator) -> Scene:
        taste = rng.integers(TASTES, size=len(progress))
        means = self.rates[taste]
        return Scene(means, coins(means, rng), context=taste[:, None].astype(float))
