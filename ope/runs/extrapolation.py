"""Past the replay's horizon: learn in a simulator fitted on one half, score on the other, swap."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ope.data import FOLDS, GROUPS, Log
from ope.inference.tally import Tally
from ope.models.reward import FIT_CELLS, FIT_ROWS
from ope.replay.agent import Deployment
from ope.replay.simulated import Simulator, trace_simulated
from ope.runs.job import Job
from ope.runs.learners import warmed

SIMULATING = 3  # a random stream, after those of replay


def halves(log: Log, salt: int = 0) -> tuple[Log, Log]:
    """Two parts that share no unit, and that each hold every fold. Each salt cuts another way."""
    first = (np.arange(GROUPS) // FOLDS >> salt) % 2 == 0
    return log.restrict(first), log.restrict(~first)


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
        scored = [job.pack(sample) for sample in reversed(samples)]
        self.pairs = list(zip(simulators, scored, strict=True))

    def replicate(self, number: int) -> list[Tally]:
        """Each learner's sums in one replicate."""
        job = self.job
        tallies = [job.scoring.tally() for _ in self.agents]
        for half, (simulator, rows) in enumerate(self.pairs):
            shuffle = replace(job.ordering, span=len(rows.records))
            for agent, tally in zip(self.agents, tallies, strict=True):
                rng = job.rng(SIMULATING, number, half)
                visits = shuffle.deal(shuffle.span, rng)
                trace = trace_simulated(agent.copy(), simulator, self.steps, rows, *visits, rng)
                job.scoring.add(tally, rows, trace)
        return tallies
