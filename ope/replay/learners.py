"""All replicates of all learners advance over a block before the next is read."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from numpy.random import Generator

from ope.estimators.scores import score_visits
from ope.estimators.sums import Sums
from ope.progress import advance
from ope.replay.agent import Agent, Deployment, new_visits
from ope.replay.job import Block, Job
from ope.replay.loop import FROZEN, LEARN, WARM, Visits

DEALING, DECIDING, WARMING = range(3)  # random streams


class Outcome(NamedTuple):
    """One replicate of one learner."""

    learning: Sums
    frozen: Sums  # of a copy that stopped learning, over the rows that came after


class _Run:
    def __init__(self, job: Job, agent: Agent) -> None:
        self.agent = agent
        self.frozen: Agent | None = None
        self.outcome = Outcome(job.shape.zeros(), job.shape.zeros())
        self.total = job.log.rows
        self.freeze_at = self.total - int(job.holdout * self.total)

    def advance(self, block: Block, visits: Visits, before: int, rng: Generator) -> None:
        def go(agent: Agent, mode: int, sums: Sums, begin: int, end: int, rng: Generator) -> None:
            if begin < end:
                agent.run(mode, block.rows, visits, rng, begin, end)
                done = visits.order, visits.logged, visits.expected, visits.taken
                score_visits(sums, block.facts, *done, begin, end, before, self.total)

        split = min(max(self.freeze_at - before, 0), block.size)
        go(self.agent, LEARN, self.outcome.learning, 0, split, rng)
        if split < block.size:
            self.frozen = self.frozen or self.agent.copy()
            go(self.agent, LEARN, self.outcome.learning, split, block.size, rng)
            go(self.frozen, FROZEN, self.outcome.frozen, split, block.size, rng)


def warmed(job: Job, deployments: Sequence[Deployment]) -> list[Agent]:
    """An agent for each learner, which has seen every row of the warm start."""
    agents = [Agent(each) for each in deployments]
    if job.warm is not None:
        for index, chunk in enumerate(job.ordering.blocks(job.warm, job.context)):
            block, rng = job.block(chunk, 1.0), job.rng(WARMING, index)
            visits = new_visits(*job.ordering.deal(block.size, rng))
            for agent in agents:
                agent.run(WARM, block.rows, visits, rng, 0, block.size)
    return agents


def replay_learners(
    job: Job, deployments: Sequence[Deployment], replicates: range, threads: int = 1
) -> list[list[Outcome]]:
    """The outcome of each learner in each of these replicates."""
    first = warmed(job, deployments)
    runs = {number: [_Run(job, agent.copy()) for agent in first] for number in replicates}

    def visit(number: int, index: int, block: Block, before: int) -> None:
        # Learners share a replicate's order and luck, which narrows their paired differences.
        visits = new_visits(*job.ordering.deal(block.size, job.rng(DEALING, number, index)))
        for run in runs[number]:
            run.advance(block, visits, before, job.rng(DECIDING, number, index))

    pool = ThreadPoolExecutor(threads)
    busy: list[Future[None]] = []
    before = 0
    blocks = job.ordering.blocks(job.log, job.context)
    try:
        for index, chunk in enumerate(blocks):
            block = job.block(chunk, job.horizon.rate)  # while the last block is being replayed
            for future in busy:
                future.result()
            advance("Replaying", before / job.log.rows)
            if threads == 1:
                for number in replicates:
                    visit(number, index, block, before)
            else:
                busy = [pool.submit(visit, number, index, block, before) for number in replicates]
            before += block.size
        for future in busy:
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)
    return [[runs[number][i].outcome for number in replicates] for i in range(len(deployments))]
