"""A log that two loggers share."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from ope.numerics.arrays import Codes, Floats
from ope.replay.online import Scene
from ope_datasets.base import World
from ope_datasets.checks import number, settle
from ope_datasets.loggers import Chooser, Logger

NAMES = ("explore", "exploit")


@dataclass(frozen=True)
class SeveralLoggers(Logger):
    """A uniform logger on a `share` of the rows, and an ε-greedy one on the rest.

    The log names each row's `logger`, and has both loggers' probabilities of the logged action.
    """

    share: float = 0.3
    epsilon: float = 0.05  # with 0 it is deterministic

    def __post_init__(self) -> None:
        share = number("share", self.share, 1e-6, 1 - 1e-6)
        settle(self, share=share, epsilon=number("epsilon", self.epsilon, 0, 1))

    @property
    def options(self) -> dict[str, Any]:
        return {"logger": "logger", "logger_probabilities": "p_*"}

    def start(self, world: World) -> Chooser:
        def choose(scene: Scene, chance: Floats) -> tuple[Codes, Floats]:
            explores = chance < self.share
            shares = np.where(explores[:, None], *self._shares(world, scene))
            # What is left of the number, once it has chosen the logger, is uniform still.
            left = np.where(explores, chance / self.share, (1 - chance) / (1 - self.share))
            ends = shares.cumsum(axis=1)
            action = (ends > (left * (1 - 1e-12))[:, None] * ends[:, -1:]).argmax(axis=1)
            return action.astype(np.int32), shares[np.arange(len(action)), action]

        return choose

    def details(self, world: World, scene: Scene, chance: Floats, action: Codes) -> dict[str, Any]:
        columns: dict[str, Any] = {"logger": pl.Series(NAMES).gather((chance >= self.share) * 1)}
        for name, shares in zip(NAMES, self._shares(world, scene), strict=True):
            columns[f"p_{name}"] = shares[np.arange(len(action)), action]
        return columns

    def _shares(self, world: World, scene: Scene) -> tuple[Floats, Floats]:
        shape = scene.rewards.shape
        offered = np.broadcast_to(True if scene.available is None else scene.available, shape)
        even = offered / offered.sum(axis=1, keepdims=True)
        best = np.where(offered, world.hunch(scene), -np.inf).argmax(axis=1)
        greedy = np.arange(shape[1]) == best[:, None]
        return even, np.minimum(self.epsilon * even + (1 - self.epsilon) * greedy, 1)
