"""Fixed policies on a log of several loggers: a pass by logger, and then one that pools them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, cast

import numpy as np

from ope.data import Batch, Log
from ope.data.pool import INVERSE_VARIANCE, PLAIN
from ope.inference.bounds import Grid
from ope.inference.pooling import ByLogger
from ope.inference.summary import Totals
from ope.models.deficiency import Deficiency
from ope.numerics.arrays import Codes, Floats
from ope.policies.fixed.rules import Choices, Rule
from ope.runs.fixed import FixedPass, score_part
from ope.runs.job import Job
from ope.runs.workers import Threads

_NONE = np.zeros(0, dtype=np.int32)


def score_pooled(
    job: Job, rules: Sequence[Rule], contenders: Codes, grid: Grid | None, workers: Threads
) -> tuple[FixedPass, list[ByLogger]]:
    """The sums of `score_part` over the whole log, and each rule's by logger."""
    pool = job.log.pool
    assert pool is not None
    if pool.method != PLAIN and not pool.interleaved:  # a stretch of time is then no fair sample
        job = replace(job, ordering=replace(job.ordering, order="shuffle"))
    if pool.method != INVERSE_VARIANCE:
        return _score(job, rules, contenders, grid, workers), _by_logger(job, rules, workers)

    # Each contender for the best action is pooled in its own way, as a policy is.
    every = [*rules, *(Rule(partial(_always, action)) for action in contenders)]
    parts, count = _by_logger(job, every, workers), len(rules)
    weighed = [
        rule._replace(weigh=partial(_weigh, part.factors))
        for rule, part in zip(every, parts, strict=True)
    ]
    sums = _score(job, weighed, _NONE, grid, workers)
    contending = job.scoring.moments(len(contenders), sums.logger["rows"].shape[-1])
    for index, tally in enumerate(sums.tallies[count:]):
        for name in contending.names:
            contending[name][index] = tally.groups[name].sum(axis=0)
    return sums._replace(tallies=sums.tallies[:count], contenders=contending), parts[:count]


def _score(
    job: Job, rules: Sequence[Rule], contenders: Codes, grid: Grid | None, workers: Threads
) -> FixedPass:
    score = partial(score_part, job, rules, contenders, grid)
    return reduce(FixedPass.merged, workers.map("Scoring", score, range(job.log.parts)))


def _by_logger(job: Job, rules: Sequence[Rule], workers: Threads) -> list[ByLogger]:
    log = job.log.unmixed()
    scoring = replace(
        job.scoring, segments=len(log.loggers), outcomes=0, deficiency=Deficiency.of(log)
    )
    apart = replace(job, log=cast(Log, _Apart(log, log.parts)), scoring=scoring, outcome_models=())
    tallies = _score(apart, rules, _NONE, None, workers).tallies
    return [ByLogger.of(Totals.of([tally.groups])) for tally in tallies]


@dataclass(frozen=True)
class _Apart:
    """The log as `score_part` reads it, with the loggers as its segments."""

    log: Log
    parts: int

    def batches(self, **asked: Any) -> Iterator[Batch]:
        return (replace(batch, segment=batch.logger) for batch in self.log.batches(**asked))


def _always(action: int, batch: Batch) -> Choices:
    return np.full(len(batch), action, dtype=np.int32)


def _weigh(factors: Floats, batch: Batch) -> Floats:
    return factors[batch.logger] * (1 if batch.weight is None else batch.weight)
