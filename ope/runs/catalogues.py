"""The pass over a catalogue's log. It scores each fixed policy by item, and by group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ope.data import FOLDS, GROUPS, Batch
from ope.data.plan import in_row_order
from ope.errors import LimitError
from ope.estimators import GROUPED
from ope.inference.benchmark import greedy
from ope.inference.moments import Moments
from ope.inference.outcomes import NO_GUESSES, Guesses, add_logged_outcomes
from ope.inference.scoreboard import Benchmark, ByGroup, Entry
from ope.inference.summary import WEIGHT, Summary
from ope.inference.tally import count_probabilities
from ope.inference.unsupported import add_unlogged
from ope.limits import MAX_ACTIONS
from ope.models.items import Shares, over, squares_about
from ope.models.reward import MeanModel, RewardModel, folds
from ope.models.survey import Survey
from ope.numerics.arrays import Codes, Floats
from ope.policies.base import Policy
from ope.policies.fixed.rules import Choices, FixedPolicy, Rule
from ope.replay.fixed import trace_fixed
from ope.replay.grouped import group_choices, trace_grouped
from ope.replay.rows import pack
from ope.runs.fixed import CELLS, FixedPass, add_logged
from ope.runs.job import Job
from ope.runs.plan import Plan
from ope.runs.standing import logger_summary
from ope.runs.workers import Threads


class CataloguePass(NamedTuple):
    sums: FixedPass  # each rule has two entries in turn: by item, and by group
    plays: Floats  # rules × items

    def merged(self, other: "CataloguePass") -> "CataloguePass":
        return CataloguePass(self.sums.merged(other.sums), self.plays + other.plays)


def score_catalogue(
    plan: Plan, workers: Threads, sign: float
) -> tuple[list[tuple[Policy, Entry]], Benchmark | None, Summary]:
    """As `score_fixed`. No item has the rows to contend for best, so the model picks that."""
    job, log, name = plan.job, plan.job.log, plan.benchmark
    assert log.grouping
    grouping, shares = log.grouping, Shares.of(log, plan.survey)
    policies: list[Policy] = [x for x in (*plan.policies, name) if isinstance(x, FixedPolicy)]
    rules = [each.bind(log) for each in policies if isinstance(each, FixedPolicy)]
    if picked := name in ("best-action", "best-model"):
        rules.append(_best(plan, sign))
    empty = np.flatnonzero(grouping.sum(plan.survey.rows)[grouping.of] == 0).astype(np.int32)
    task = partial(_score_part, job, rules, shares, empty)
    sums, plays = reduce(CataloguePass.merged, workers.map("Scoring", task, range(log.parts)))
    by_group = bool(set(GROUPED) & set(plan.settings.estimators))

    def entry(index: int, policy: Policy) -> Entry:
        item, group = (_entry(job, policy, sums, 2 * index + at) for at in (0, 1))
        if not by_group:
            return item
        share = plays[index] / log.rows
        moved = share - grouping.sum(share)[grouping.of] * shares.table.mean(axis=0)
        surveys = plan.survey, *(each.survey for each in plan.metrics)
        luck = tuple(map(partial(_luck, moved), (job.model, *job.outcome_models), surveys))
        return replace(group, by_group=ByGroup(item, moved, luck))

    entries = [(policy, entry(index, policy)) for index, policy in enumerate(policies)]
    logger, benchmark = logger_summary(plan, sums), None
    if name == "logged":
        benchmark = Benchmark(Entry(Policy(label="logged"), logger))
    elif picked:
        best = entry(len(policies), Policy(label=str(name)))
        benchmark = Benchmark(best, unsettled=True, by_fold=True)
    return entries, benchmark, logger


def _entry(job: Job, policy: Policy, sums: FixedPass, at: int) -> Entry:
    summary = Summary.of_fixed(sums.tallies[at])
    accepted = job.horizon.rate * float(summary.overall.total(WEIGHT))
    unlogged = float(sums.unlogged[at] / summary.overall.total("rows"))
    return Entry(
        policy, summary, "fixed", accepted if job.log.has_propensity else None, unlogged=unlogged
    )


def _luck(moved: Floats, model: RewardModel, survey: Survey) -> float:
    """A group's weight does not correct the model's noise between items. This is its variance.

    Each fold's means leave that fold out, so they make a jackknife. A model of the context is
    taken to be as noisy as each item's own mean.
    """
    if isinstance(model, MeanModel):
        return (FOLDS - 1) * float(np.var(model.means @ moved))
    totals, overall = survey.totals, survey.overall
    noise = squares_about(overall, overall["wr"] / overall["w"]) / overall["w2"]
    return float(noise * moved**2 @ over(totals["w2"], totals["w"] ** 2))


def _best(plan: Plan, sign: float) -> Rule:
    job, model = plan.job, plan.job.model
    if not isinstance(model, MeanModel) and plan.benchmark == "best-action":
        model = MeanModel.pooled(job.log, plan.survey)
    if job.log.has_available or not isinstance(model, MeanModel):
        return greedy(model, sign)
    best = np.where(plan.survey.rows > 0, sign * model.means, -np.inf).argmax(axis=1)
    return Rule(lambda batch: best.astype(np.int32)[folds(batch)])


def _score_part(
    job: Job, rules: Sequence[Rule], shares: Shares, empty: Codes, part: int
) -> CataloguePass:
    """`empty` are the items whose whole group was never logged."""
    log, scoring, grouping = job.log, job.scoring, shares.grouping
    found = FixedPass(
        [scoring.tally() for _ in range(2 * len(rules))],
        np.zeros(0),
        np.zeros(2 * len(rules)),
        scoring.moments(0, GROUPS),
        Moments.zeros(["rows", "reward"], scoring.segments, GROUPS),
        Moments.zeros(["rows", "reward"], scoring.outcomes, scoring.segments, GROUPS),
    )
    plays = np.zeros((len(rules), len(log.actions)))
    for batch in _pieces(job, rules, shares, part):
        rows, point = pack(batch, job.model.predict(batch)), job.ordering.period(batch)
        add_logged(found.logger.table, rows)
        if scoring.outcomes:
            add_logged_outcomes(found.logged_outcomes.table, rows)
        deficient = scoring.deficiency.rows(batch) if scoring.deficiency else np.zeros(0)
        counted, own = np.flatnonzero(deficient).astype(np.int32), shares.of_rows(log, batch)
        modelled = [pack(batch, model.predict(batch)) for model in job.outcome_models]
        predicted = np.array([each.records["predicted"] for each in modelled])
        for index, rule in enumerate(rules):
            choices = rule.choose(batch)
            groups, by_item = group_choices(choices, grouping), trace_fixed(choices, rows, point)
            if groups.ndim == 1:  # a curve shows the shares of the groups
                by_item = by_item._replace(action=groups.astype(np.int32))
            by_group = trace_grouped(by_item, groups, rows, grouping, own)
            expected = np.array([trace_fixed(choices, each, point).expected for each in modelled])
            guesses = Guesses(predicted, expected) if modelled else NO_GUESSES
            plays[index] += _plays(choices, batch, len(log.actions))
            both = (by_item, job.unlogged), (by_group, empty)
            for at, (trace, lacking) in enumerate(both, 2 * index):
                tally = found.tallies[at]
                scoring.add(tally, rows, trace, guesses)
                if groups.ndim == 2:
                    count_probabilities(tally.plays, point, groups)
                if scoring.strays:
                    found.unlogged[at] += add_unlogged(
                        tally.groups, lacking, rows, trace, choices, counted
                    )
    return CataloguePass(found, plays)


def _plays(choices: Choices, batch: Batch, items: int) -> Floats:
    weight = np.ones(len(batch)) if batch.weight is None else batch.weight
    if choices.ndim == 1:
        return np.asarray(np.bincount(choices + 1, weight, items + 1)[1:], dtype=float)
    return np.asarray(weight.sum() * choices[0] if len(choices) == 1 else weight @ choices)


def _pieces(job: Job, rules: Sequence[Rule], shares: Shares, part: int) -> Iterator[Batch]:
    """Whole batches, unless something has a number for each item in each row."""
    log, items = job.log, len(job.log.actions)
    columns = [*shares.columns, *(column for rule in rules for column in rule.columns)]
    context = job.model.contextual or any(rule.context for rule in rules)
    few, step = max(CELLS // items, 2), 0
    for stored in log.batches(context=context, columns=columns, part=part):
        whole = in_row_order([stored])
        if not step:
            tried = (rule.choose(whole.take(slice(few))) for rule in rules)
            spreads = any(each.ndim == 2 and len(each) > 1 for each in tried)
            if spreads and items > MAX_ACTIONS:
                raise LimitError(
                    f"A policy gives every row a probability for each of {items:,} items, and the "
                    f"limit for that is {MAX_ACTIONS:,}. Have it give one item for each row, "
                    "drawn by those probabilities."
                )
            wide = spreads or job.model.contextual or log.has_available or shares.known
            step = few if wide else log.rows
        yield from (whole.take(slice(at, at + step)) for at in range(0, len(whole), step))
