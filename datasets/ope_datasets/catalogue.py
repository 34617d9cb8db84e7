"""A world with too many actions to try one by one."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from ope.limits import MAX_FEATURES
from ope.numerics.arrays import Counts, Floats
from ope.replay.online import Scene
from ope_datasets.base import World, coins, every_step, labels
from ope_datasets.checks import settle, whole


@dataclass(frozen=True)
class Catalogue(World):
    """Many items in categories, whose click rates follow the features in an action table."""

    actions: Any = 200  # given as a number, and kept as labels
    features: int = 4
    seed: int = 0

    binary = True

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(
            self,
            actions=labels(self.actions),
            features=whole("features", self.features, 1, MAX_FEATURES),
            seed=whole("seed", self.seed),
        )

    @cached_property
    def _items(self) -> tuple[Counts, Floats, Floats]:
        """Each item's category, its features, which lie near its category's, and its rate."""
        rng, count = np.random.default_rng(self.seed), len(self.actions)
        kinds = math.isqrt(count - 1) + 1
        category = rng.permutation(count) % kinds
        features = 0.8 * rng.standard_normal((kinds, self.features))[category]
        features += 0.6 * rng.standard_normal(features.shape)
        scores = features @ rng.standard_normal(self.features)
        return category, features, 0.05 + 0.6 * (scores - scores.min()) / np.ptp(scores)

    @property
    def means(self) -> tuple[float, ...]:
        return tuple(self._items[2].tolist())

    @property
    def action_table(self) -> pl.DataFrame:
        category, features, _ = self._items
        columns = {"action": self.actions, "category": [f"c{each}" for each in category]}
        return pl.DataFrame(columns | {f"f{i}": values for i, values in enumerate(features.T)})

    def outcomes(self, progress: Floats, rng: Generator) -> Scene:
        means = every_step(self._items[2], progress)
        return Scene(means, coins(means, rng))
