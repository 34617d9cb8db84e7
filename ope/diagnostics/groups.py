"""Whether weighing by groups has biased a value, as it does where a group's items differ."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ope.data import FOLDS, Log
from ope.diagnostics.caveat import Caveat
from ope.diagnostics.significance import FALSE_ALARMS, by_unit, chance_of_largest, scores
from ope.errors import listing
from ope.inference.estimate import Estimate
from ope.inference.scoreboard import Entry, Scoreboard
from ope.models.items import ItemMeans, squares_about
from ope.models.reward import MeanModel, RewardModel
from ope.models.survey import Survey
from ope.numerics.arrays import Floats
from ope.numerics.digits import spelled
from ope.runs.plan import Plan

TESTS = 3  # of each policy
HARMLESS = 0.25  # of an interval's reach; such a bias leaves a 95% interval covering 92%
REMEDY = "Use finer groups, add the items' features to --action-table, or use -e dr."


def check_groups(plan: Plan, board: Scoreboard, outcomes: Mapping[str, Scoreboard]) -> list[Caveat]:
    if not any(entry.by_group for entry in board.entries):
        return []
    job = plan.job
    caveats = _check(job.log, plan.survey, job.model, board)
    for index, metric in enumerate(plan.metrics):
        model = job.outcome_models[index] if job.outcome_models else None
        for each in _check(metric.log, metric.survey, model, outcomes[metric.name]):
            message = f"On the outcome '{metric.name}': {each.message}"
            caveats.append(Caveat(each.code, message, each.policy, unsettles=metric.name))
    return caveats


def _check(log: Log, survey: Survey, model: RewardModel | None, board: Scoreboard) -> list[Caveat]:
    assert log.grouping
    items = ItemMeans.of(survey.totals, log.grouping, log.action_table)
    # What the estimator takes each item to earn, by fold, and how far off that may be.
    assumed, doubt = None, items.doubt
    if board.lead == "mips":
        assumed = np.tile(items.of_group, (FOLDS, 1))
        doubt = np.hypot(doubt, items.means - items.of_group)
    elif isinstance(model, MeanModel):
        assumed = model.means
    caveats, doubtful = [], {}
    level = FALSE_ALARMS / TESTS / len(board.entries)
    for entry in (x for x in board.entries if not x.withheld):
        assert entry.by_group
        found = list(_gaps(board, entry, level))
        if assumed is not None:
            found += _gap_on_items(log, survey, entry.by_group.moved, assumed, level)
        if found:
            witness, gap = found[0]
            side = "above" if gap > 0 else "below"
            message = (
                f"{board.lead} puts its value {spelled(abs(gap))} {side} "
                f"{witness}, more than chance allows. Items of one group differ in a way that it "
                f"misses, and its interval leaves out that bias. {REMEDY}"
            )
            caveats.append(Caveat("group-bias", message, entry.title, undermines=True))
            continue
        _, low, high = board.of(entry, board.lead).interval(board.confidence)
        room = float(np.maximum(entry.by_group.moved, 0) @ doubt)
        if room > HARMLESS * (high - low) / 2:
            doubtful[entry.title] = room
    if doubtful:
        message = (
            f"Items of one group differ. If {listing(doubtful)} picks the better or worse ones, "
            f"{board.lead} may be off by about {spelled(max(doubtful.values()))}. Its interval "
            f"leaves that out, and the log cannot rule it out. {REMEDY}"
        )
        provided = "no policy picks the better or worse items of a group"
        caveats.append(Caveat("group-bias", message, provided=provided))
    return caveats


def _gaps(board: Scoreboard, entry: Entry, level: float) -> Iterator[tuple[str, float]]:
    """Paired with the estimators that assume less. An outcome has the sums of one only."""
    assert entry.by_group
    own, by_item = entry.summary.overall, entry.by_group.by_item.summary.overall
    others = {"what weighing by items gives": (by_item, board.lead)}
    if "dr.score" in own.groups.names:  # on the trace by groups, those are offcem's terms
        others = {"dr's": (by_item, "dr")} | (
            {"offcem's": (own, "dr")} if board.lead == "mips" else {}
        )
    for name, other in others.items():
        gap: Estimate = board.estimate(own, board.lead) - board.estimate(*other)
        # Both guess alike at what was never logged, so that is no part of the gap.
        gap = replace(gap, below=0.0, above=0.0, hidden=gap.hidden + entry.by_group.luck[0])
        value, low, high = board.rounded(gap.interval(1 - level))
        if low > 0 or high < 0:
            yield name, float(value)


def _gap_on_items(
    log: Log, survey: Survey, moved: Floats, assumed: Floats, level: float
) -> Iterator[tuple[str, float]]:
    """From all rows of the items that the policy favours, where dr hears only those it matches."""
    sums, totals = survey.clusters, survey.totals
    expected = assumed[np.arange(len(sums)) % FOLDS]
    parts = ((sums["wr"] - expected * sums["w"]) @ moved)[survey.offered.any(axis=1)]
    # A few rows may show no spread, or a rare reward's full size: the larger one counts.
    squares = squares_about(totals, assumed.mean(axis=0))
    usual = squares.sum() / totals["w2"].sum() * totals["w2"]
    variance, freedom = np.array([max(moved**2 @ squares, moved**2 @ usual)]), None
    if log.options.unit is not None:
        variance, freedom = by_unit(variance, (parts - parts.mean())[:, None]), len(parts) - 1
    gap = -float(parts.sum() / survey.overall["rows"])
    rounding = 1e-9 * max(abs(log.reward_min), abs(log.reward_max))
    if abs(gap) > rounding and chance_of_largest(scores(parts.sum(), variance, freedom)) < level:
        yield "what its items earned in the log", gap
