"""All replicates of all learners advance over a block before the next is read."""

from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from numpy.random import Generator

from ope.estimators.scores import score_visits
from ope.inference.sums import Sums
from ope.io.progress import advance
from ope.replay.agent import Agent, Deployment, new_visits
from ope.replay.loop import FROZEN, LEARN, WARM, Visits
from ope.runs.job import Block, Job
from ope.runs.threads import thread_pool

DEALING, DECIDING, WARMING = range(3)  # random streams


class Outcome(NamedTuple):
    """One replicate of one learner."""

    learning: Sums
    frozen: Sums  # of a copy that stopped learning, over the rows that came after


class _Run:
    def __init__(self, job: Job, agent: Agent, rng: Generator) -> None:
        self.agent, self.rng = agent, rng
        self.frozen: Agent | None = None
        self.outcome = Outcome(job.shape.zeros(), job.shape.zeros())
        self.total = job.log.rows
        self.freeze_at = self.total - int(job.holdout * self.total)

    def advance(self, block: Block, visits: Visits, before: int) -> None:
        def go(agent: Agent, mode: int, sums: Sums, begin: int, end: int) -> None:
            if begin < end:
                agent.run(mode, block.rows, visits, self.rng, begin, end)
                done = visits.order, visits.logged, visits.expected, visits.taken
                score_visits(sums, block.facts, *done, begin, end, before, self.total)

        split = min(max(self.freeze_at - before, 0), block.size)
        go(self.agent, LEARN, self.outcome.learning, 0, split)
        if split < block.size:
            self.frozen = self.frozen or self.agent.copy()
            go(self.agent, LEARN, self.outcome.learning, split, block.size)
            go(self.frozen, FROZEN, self.outcome.frozen, split, block.size)


def warmed(job: Job, deployments: Sequence[Deployment]) -> list[Agent]:
    """An agent for each learner, which has seen every row of the warm start."""
    agents = [Agent(each) for each in deployments]
    if job.warm is None:
        return agents
    with job.ordering.blocks(job.warm, job.context) as blocks:
        for index, batch in enumerate(blocks):
            block, rng = job.block(batch, 1.0), job.rng(WARMING, index)
            visits = new_visits(*job.ordering.deal(block.size, rng))
            for agent in agents:
                agent.run(WARM, block.rows, visits, rng, 0, block.size)
    return agents


def replay_learners(
    job: Job, deployments: Sequence[Deployment], replicates: range, threads: int = 1
) -> list[list[Outcome]]:
    """The outcome of each learner in each of these replicates."""
    first = warmed(job, deployments)
    dealers = {number: job.rng(DEALING, number) for number in replicates}
    runs = {
        number: [_Run(job, agent.copy(), job.rng(DECIDING, number)) for agent in first]
        for number in replicates
    }

    def visit(number: int, block: Block, before: int) -> None:
        # Learners share a replicate's order and luck, which narrows their paired differences.
        visits = new_visits(*job.ordering.deal(block.size, dealers[number]))
        for run in runs[number]:
            run.advance(block, visits, before)

    busy: list[Future[None]] = []
    before = 0
    with job.ordering.blocks(job.log, job.context) as blocks, thread_pool(threads) as pool:
        for batch in blocks:
            block = job.block(batch, job.horizon.rate)  # while the last block is being replayed
            for future in busy:
                future.result()
            advance("Replaying", before / job.log.rows)
            if threads == 1:
                for number in replicates:
                    visit(number, block, before)
            else:
                busy = [pool.submit(visit, number, block, before) for number in replicates]
            before += block.size
        for future in busy:
            future.result()
    return [[runs[number][i].outcome for number in replicates] for i in range(len(deployments))]
