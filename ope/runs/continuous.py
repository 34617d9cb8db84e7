"""What a continuous action adds to a run: a pass for the bandwidths, and one for the response."""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ope.data import GROUPS, Log
from ope.errors import PolicyError, SettingError
from ope.estimators import ADAPTIVE
from ope.inference.bandwidth import Choice, candidates, choose
from ope.inference.moments import Moments
from ope.inference.scoreboard import leading
from ope.inference.shortfall import with_shortfall
from ope.inference.summary import Totals
from ope.inference.unsupported import MASS
from ope.policies.base import Learner, Policy
from ope.policies.fixed.rules import FixedPolicy, Rule, Uniform
from ope.policies.fixed.smoothed import Target, names_numbers, smooth, target_of
from ope.replay.rows import pack
from ope.replay.smoothed import trace_smoothed
from ope.runs.fixed import CELLS, FixedPass, score_part
from ope.runs.job import Job
from ope.runs.plan import Plan
from ope.runs.workers import Threads
from ope.settings.flags import flag_name
from ope.settings.run import Settings

NARROWEST, WIDEST = 1e-9, 1e9  # bandwidths, as shares of the range


class Smoothing(NamedTuple):
    rule: Rule
    choice: Choice


def require_discrete(log: Log, what: str) -> None:
    if log.axis:
        raise SettingError(
            f"{what} does not work with --continuous. Use ope evaluate with a policy that names a "
            "number, such as -p fixed:action=25, or with --bins and a learner."
        )


def require_fit(log: Log, settings: Settings, policies: Sequence[Policy | str]) -> None:
    """Refuse by name what a continuous action does not suit, and what only it does."""
    bandwidth = settings.bandwidth
    if log.axis is None:
        if bandwidth != "auto":
            raise SettingError("--bandwidth is for an action that is a number. Add --continuous.")
        return
    unfit = [flag_name(x) for x in ("sensitivity", "bounds", "action_cost") if getattr(settings, x)]
    for name in unfit + [f"-e {ADAPTIVE}"] * (ADAPTIVE in settings.estimators):
        raise SettingError(f"{name} does not work with --continuous. Leave it out.")
    if bandwidth != "auto" and not NARROWEST <= bandwidth / log.axis.span <= WIDEST:
        raise SettingError(
            f"--bandwidth {bandwidth:g} is out of scale with the action's range, "
            f"{log.axis.low:g} to {log.axis.high:g}. Give it in the action's units."
        )
    for policy in (each for each in policies if isinstance(each, Policy)):
        if isinstance(policy, Learner):
            if log.options.bins is None:
                raise SettingError(
                    f"{policy.title} chooses among a list of actions. With --continuous, add "
                    "--bins, as in --bins 10, and it plays equal parts of the range."
                )
        elif not (isinstance(policy, Uniform) or names_numbers(policy)):
            raise PolicyError(
                f"{policy.title} does not work with --continuous, where a policy names a number. "
                "Use fixed:action=25, column:action=COL, uniform, a function or a regressor."
            )


def smoothings(
    plan: Plan, policies: Sequence[FixedPolicy], workers: Threads
) -> dict[int, Smoothing]:
    """By place, for those that name numbers."""
    job, log, asked = plan.job, plan.job.log, plan.settings.bandwidth
    if log.axis is None:
        return {}
    targets = {at: target_of(x, log) for at, x in enumerate(policies) if names_numbers(x)}
    tried = candidates(log.axis.span) if asked == "auto" else [asked]
    # A model alone has no variance to trade against the smoothing.
    choices = [Choice(tried[0])] * len(targets)
    if targets and len(tried) > 1 and log.has_propensity:
        task = partial(_try_bandwidths, job, list(targets.values()), tried)
        parts = workers.map("Choosing bandwidths", task, range(log.parts))
        lead = leading(plan.settings.estimators)
        lead = lead if lead in ("ips", "snips") else "dr"
        choices = [
            choose(
                tried,
                [Totals.of([reduce(operator.add, x)]).pooled() for x in zip(*own, strict=True)],
                lead,
            )
            for own in zip(*parts, strict=True)
        ]
    return {
        at: Smoothing(target.rule(log.axis, choice.bandwidth), choice)
        for (at, target), choice in zip(targets.items(), choices, strict=True)
    }


def _try_bandwidths(
    job: Job, targets: Sequence[Target], bandwidths: Sequence[float], part: int
) -> list[list[Moments]]:
    axis, step = job.log.axis, CELLS // 16 // job.scoring.actions  # so that it stays in the cache
    assert axis is not None
    found = [[job.scoring.moments(1, GROUPS) for _ in bandwidths] for _ in targets]
    columns = [column for target in targets for column in target.columns]
    for stored in job.log.batches(context=job.model.contextual, columns=columns, part=part):
        for batch in (stored.take(slice(at, at + step)) for at in range(0, len(stored), step)):
            # Without the segments, which must not change the choice.
            rows = pack(batch, job.model.predict(batch), cell=batch.group)
            point = np.zeros(len(batch), np.int32)
            for target, own in zip(targets, found, strict=True):
                aims = target.aim(batch)
                for bandwidth, sums in zip(bandwidths, own, strict=True):
                    trace = trace_smoothed(smooth(aims, batch, axis, bandwidth), rows, point)
                    job.scoring.add_terms(sums, rows, trace)
    return found


def with_support(sums: FixedPass, log: Log) -> FixedPass:
    """The same sums, with the choices that the weights show to lack support."""
    if log.axis is None or not log.has_propensity:
        return sums
    tallies = [each._replace(groups=with_shortfall(each.groups, True)) for each in sums.tallies]
    return sums._replace(
        tallies=tallies,
        unlogged=np.array([max(each.groups[MASS].sum(), 0) for each in tallies]),
        contenders=with_shortfall(sums.contenders, False),
    )


def response(plan: Plan, workers: Threads) -> Totals | None:
    """For each bin, the sums of always playing it."""
    log = plan.job.log
    if log.axis is None:
        return None
    task = partial(score_part, plan.job, [], np.arange(log.axis.bins, dtype=np.int32), None)
    sums = reduce(FixedPass.merged, workers.map("Scoring each action", task, range(log.parts)))
    return Totals.of([with_support(sums, log).contenders])
