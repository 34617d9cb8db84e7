"""A learner learns in a model of the log, and is scored on real rows along the way."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from ope.data import Batch, Log
from ope.models.reward import Predictions, fit_reward_model
from ope.models.survey import survey
from ope.numerics.arrays import Codes, Counts, Floats
from ope.replay.agent import Agent
from ope.replay.loop import FROZEN
from ope.replay.online import Scene, play, scene_steps
from ope.replay.rows import Rows
from ope.replay.trace import POINTS, Trace, points_of

CHECKPOINTS = 2 * POINTS


@dataclass(frozen=True)
class Simulator:
    """Logged contexts, with rewards drawn around the model's predictions."""

    sample: Batch
    predictions: Predictions
    residuals: Floats | None  # by action, then a 0 for unlogged actions; None for binary rewards
    starts: Counts
    counts: Counts

    @classmethod
    def fit(cls, log: Log, sample: Batch, reward_model: Any, seed: int) -> "Simulator":
        model = fit_reward_model(log, survey(log), reward_model, seed)
        table, row = predictions = model.predict(sample)
        counts = np.bincount(sample.action, minlength=len(log.actions))
        residuals = sample.reward - table[row, sample.action]
        offsets = np.bincount(sample.action, residuals, len(counts)) / np.maximum(counts, 1)
        residuals = (residuals - offsets[sample.action])[np.argsort(sample.action, kind="stable")]
        starts = np.where(counts > 0, counts.cumsum() - counts, len(sample))
        return cls(sample, predictions, None if log.binary else np.r_[residuals, 0], starts, counts)

    def scene(self, steps: int, contextual: bool, rng: Generator) -> Scene:
        rows = rng.integers(len(self.sample), size=steps)
        means = self.predictions.table[self.predictions.row[rows]]
        luck = rng.random((steps, 1))  # only one action's reward is ever seen, so they can share
        if self.residuals is None:
            rewards = (luck < means).astype(float)
        else:
            rewards = means + self.residuals[self.starts + (luck * self.counts).astype(np.int64)]
        sample = self.sample
        extras = (sample.context, sample.action_features) if contextual else (None, None)
        taken: Any = (None if each is None else each[rows] for each in (*extras, sample.available))
        return Scene(means, rewards, *taken)


def trace_simulated(
    agent: Agent,
    simulator: Simulator,
    steps: int,
    rows: Rows,
    order: Codes,
    chance: Floats,
    rng: Generator,
) -> Trace:
    """Stop at one random step in each stretch of the run, and score a slice of the rows there."""
    deployment, size = agent.deployment, len(order)
    stops = (np.arange(CHECKPOINTS) + rng.random(CHECKPOINTS)) * steps / CHECKPOINTS
    edges = (np.arange(CHECKPOINTS + 1) * size // CHECKPOINTS).tolist()
    at_once = scene_steps(deployment.setup.n_actions, sum(deployment.carried))
    done, slices, point = 0, [], points_of(0, size, size)
    for stop, begin, end in zip(stops.astype(int), edges[:-1], edges[1:], strict=True):
        while done < stop:
            scene = simulator.scene(min(stop - done, at_once), deployment.learner.contextual, rng)
            play(agent, scene, rng, deployment.longest_delay)
            done += len(scene.means)
        visits = order[begin:end], chance[begin:end], point[begin:end]
        slices.append(agent.run(FROZEN, rows, *visits, rng))
    return Trace._make(map(np.concatenate, zip(*slices, strict=True)))
