"""Past the replay's horizon: learn in a simulator fitted on one half, score on the other, swap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from ope.data import FOLDS, GROUPS, Batch, Log
from ope.estimators.scores import score_visits
from ope.inference.sums import POINTS, Sums
from ope.models.reward import FIT_CELLS, FIT_ROWS, Predictions, fit_reward_model
from ope.models.survey import survey
from ope.numerics.arrays import Counts, Floats
from ope.replay.agent import Agent, Deployment, new_visits
from ope.replay.loop import FROZEN
from ope.replay.online import Scene, play, scene_steps
from ope.runs.job import Block, Job
from ope.runs.learners import warmed

SIMULATING = 3  # a random stream, after those of replay
CHECKPOINTS = 2 * POINTS


def halves(log: Log, salt: int = 0) -> tuple[Log, Log]:
    """Two parts that share no unit, and that each hold every fold. Each salt cuts another way."""
    first = (np.arange(GROUPS) // FOLDS >> salt) % 2 == 0
    return log.restrict(first), log.restrict(~first)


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


class Extrapolation:
    """Both halves are held in memory, as samples if the log is long."""

    def __init__(
        self, job: Job, deployments: Sequence[Deployment], steps: int, reward_model: Any
    ) -> None:
        self.job, self.steps = job, steps
        self.agents = warmed(job, deployments)
        numbers = job.ordering.row_bytes // 8
        parts = halves(job.log, salt=1)
        size = min(FIT_ROWS, FIT_CELLS // numbers)
        samples = [half.sample(size, context=job.context) for half in parts]
        simulators = [
            Simulator.fit(half, sample, reward_model, job.seed)
            for half, sample in zip(parts, samples, strict=True)
        ]
        blocks = [job.block(sample, job.horizon.rate) for sample in samples]
        self.pairs = list(zip(simulators, blocks[::-1], strict=True))

    def replicate(self, number: int) -> list[Sums]:
        """Each learner's sums in one replicate."""
        results = [self.job.shape.zeros() for _ in self.agents]
        for half, (simulator, block) in enumerate(self.pairs):
            for agent, sums in zip(self.agents, results, strict=True):
                rng = self.job.rng(SIMULATING, number, half)
                self._follow(agent.copy(), simulator, block, sums, rng)
        return results

    def _follow(
        self, agent: Agent, simulator: Simulator, block: Block, sums: Sums, rng: Generator
    ) -> None:
        """Stop at one random step in each stretch of the run, and score a slice of rows there."""
        shuffle = replace(self.job.ordering, span=block.size)
        visits = new_visits(*shuffle.deal(block.size, rng))
        stops = (np.arange(CHECKPOINTS) + rng.random(CHECKPOINTS)) * self.steps / CHECKPOINTS
        edges = np.arange(CHECKPOINTS + 1) * block.size // CHECKPOINTS
        deployment, done = agent.deployment, 0
        at_once = scene_steps(self.job.shape.actions, sum(deployment.carried))
        for stop, begin, end in zip(stops.astype(int), edges[:-1], edges[1:], strict=True):
            while done < stop:
                steps = min(stop - done, at_once)
                scene = simulator.scene(steps, deployment.learner.contextual, rng)
                play(agent, scene, rng, deployment.longest_delay)
                done += steps
            agent.run(FROZEN, block.rows, visits, rng, int(begin), int(end))
        played = visits.order, visits.logged, visits.expected, visits.taken
        score_visits(sums, block.facts, *played, 0, block.size, 0, block.size)
