"""One pass scores all that needs no replay, a part of the log at a time."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ope.data import FOLDS, GROUPS, Batch
from ope.data.plan import in_row_order
from ope.inference.bounds import Grid
from ope.inference.moments import Moments
from ope.inference.outcomes import NO_GUESSES, Guesses, add_logged_outcomes
from ope.inference.tally import Tally, count_probabilities
from ope.inference.unsupported import add_deficient, add_unlogged
from ope.models.reward import MeanModel
from ope.numerics.arrays import Codes, Floats, read_only
from ope.numerics.compiled import bare_kernel, take_codes
from ope.policies.fixed.rules import Choices, Rule
from ope.replay.fixed import trace_fixed
from ope.replay.rows import Rows, pack
from ope.replay.smoothed import trace_smoothed
from ope.replay.trace import Trace
from ope.runs.job import Job

CELLS = 2**21  # rows × actions scored at a time


class FixedPass(NamedTuple):
    tallies: list[Tally]  # of each rule
    tables: Floats  # each rule's (w, r) table, if bounds were asked for
    unlogged: Floats  # for each rule, its choices of actions that were never logged
    contenders: Moments  # contenders × groups: the terms of always playing one action
    logger: Moments  # segments × groups
    logged_outcomes: Moments  # outcomes × segments × groups

    def merged(self, other: "FixedPass") -> "FixedPass":
        tallies = list(map(Tally.merged, self.tallies, other.tallies))
        return FixedPass(tallies, *map(operator.add, self[1:], other[1:]))


def score_part(
    job: Job, rules: Sequence[Rule], contenders: Codes, grid: Grid | None, part: int
) -> FixedPass:
    scoring, none = job.scoring, np.zeros(0)
    found = FixedPass(
        [scoring.tally() for _ in rules],
        np.array([grid.table(none, none) for _ in rules] if grid else []),
        np.zeros(len(rules)),
        scoring.moments(len(contenders), GROUPS),
        Moments.zeros(["rows", "reward"], scoring.segments, GROUPS),
        Moments.zeros(["rows", "reward"], scoring.outcomes, scoring.segments, GROUPS),
    )
    expected = np.zeros((len(contenders), GROUPS))  # what the model expects of each contender
    columns = [column for rule in rules for column in rule.columns]
    context = job.model.contextual or any(rule.context for rule in rules)
    step = max(CELLS // scoring.actions, 1)
    for stored in job.log.batches(context=context, columns=columns, part=part):
        whole = in_row_order([stored])  # so that sums round alike whichever way up the file is
        for batch in (whole.take(slice(at, at + step)) for at in range(0, len(whole), step)):
            rows = pack(batch, job.model.predict(batch))
            add_logged(found.logger.table, rows)
            if scoring.outcomes:
                add_logged_outcomes(found.logged_outcomes.table, rows)
            _score_rules(job, rules, grid, batch, rows, found)
            _score_contenders(job, contenders, batch, rows, found.contenders)
            for index, action in enumerate(contenders if job.model.contextual else ()):
                predicted = rows.model[:, action] * (1 if batch.weight is None else batch.weight)
                expected[index] += np.bincount(batch.group, predicted, GROUPS)

    size = found.logger["rows"].sum(axis=0)
    if isinstance(job.model, MeanModel):
        expected = size * job.model.means[np.arange(GROUPS) % FOLDS][:, contenders].T
    for name, share in scoring.unweighted.items():
        found.contenders[name][:] += share * expected
    found.contenders["rows"][:] = size
    return found


def _score_rules(
    job: Job, rules: Sequence[Rule], grid: Grid | None, batch: Batch, rows: Rows, found: FixedPass
) -> None:
    point, deficiency = job.ordering.period(batch), job.scoring.deficiency
    counted = np.flatnonzero(deficiency.rows(batch) if deficiency else []).astype(np.int32)
    modelled = [pack(batch, model.predict(batch)) for model in job.outcome_models]
    predicted = np.array([each.records["predicted"] for each in modelled])
    for index, (rule, tally) in enumerate(zip(rules, found.tallies, strict=True)):
        rows = rows if rule.weigh is None else rows._replace(weight=read_only(rule.weigh(batch)))
        choices: Choices
        if smoothed := rule.smoothed and rule.smoothed(batch):
            choices, trace = smoothed.bins, trace_smoothed(smoothed, rows, point)
        else:
            choices = rule.choose(batch)
            trace = trace_fixed(choices, rows, point)
        expected = np.array([trace_fixed(choices, each, point).expected for each in modelled])
        job.scoring.add(
            tally, rows, trace, Guesses(predicted, expected) if modelled else NO_GUESSES
        )
        if choices.ndim == 2:
            count_probabilities(tally.plays, point, choices)
        if smoothed:  # weights, where there are any, tell more of support than empty bins do
            empty = job.unlogged[: 0 if job.log.has_propensity else None]
            aims = np.where(smoothed.beyond, -1, choices.argmax(axis=1))
            if job.log.axis:
                found.unlogged[index] += add_unlogged(
                    tally.groups, empty, rows, trace, aims, counted
                )
        elif job.scoring.strays:
            found.unlogged[index] += add_unlogged(
                tally.groups, job.unlogged, rows, trace, choices, counted, rule.partial
            )
        if grid:
            found.tables[index] += grid.table(trace.probability / batch.propensity, batch.reward)


def _score_contenders(job: Job, contenders: Codes, batch: Batch, rows: Rows, into: Moments) -> None:
    """A row has weight only for the contender that it logged, so one trace serves them all.

    The model's expectation, which every row adds whatever it logged, is left for afterwards.
    """
    first = np.full(job.scoring.actions, -GROUPS, dtype=np.int32)
    first[contenders] = np.arange(len(contenders)) * GROUPS
    cell = take_codes(first, batch.action) + batch.group
    own = np.flatnonzero(cell >= 0).astype(np.int32)
    weight, none = 1 / rows.records["propensity"][own], own[:0]
    trace = Trace(own, none, np.ones(len(own)), np.zeros(len(own)), weight, none)
    job.scoring.add_terms(into, rows._replace(cell=read_only(cell)), trace)
    if deficiency := job.scoring.deficiency:
        at = np.flatnonzero(deficiency.rows(batch)).astype(np.int32)
        for index, action in enumerate(contenders):
            taken = (batch.action[at] == action).astype(float)
            expected = rows.model[rows.records["model_row"][at], action]
            placed = rows._replace(cell=read_only(batch.group + np.int32(index * GROUPS)))
            add_deficient(into, deficiency, placed, Trace(at, none, taken, expected, taken, none))


@bare_kernel
def add_logged(sums: Floats, rows: Rows) -> None:
    for i in range(len(rows.records)):
        weight, cell = rows.weight[i] if len(rows.weight) else 1.0, np.uint32(rows.cell[i])
        sums[cell, 0] += weight
        sums[cell, 1] += weight * rows.records[i].reward
