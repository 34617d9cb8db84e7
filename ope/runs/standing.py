"""The entries that need no replay: fixed policies, the named benchmarks and the logger."""

from functools import partial, reduce

import numpy as np

from ope.data import CLUSTERS, FOLDS, GROUPS
from ope.errors import SettingError
from ope.estimators import ADAPTIVE
from ope.inference.benchmark import Contenders, greedy
from ope.inference.bounds import Grid, bounds
from ope.inference.ignorance import share_of
from ope.inference.moments import Moments
from ope.inference.scoreboard import Benchmark, Entry
from ope.inference.summary import WEIGHT, WEIGHTED_REWARD, Summary, Totals
from ope.inference.tally import Tally
from ope.models.reward import MeanModel
from ope.policies.base import Policy
from ope.policies.fixed.rules import FixedPolicy, Rule, Uniform
from ope.runs.adaptive import with_adaptive
from ope.runs.continuous import smoothings, with_support
from ope.runs.fixed import FixedPass, score_part
from ope.runs.plan import Plan
from ope.runs.pooling import score_pooled
from ope.runs.workers import Threads


def score_fixed(
    plan: Plan, workers: Threads, sign: float
) -> tuple[list[tuple[Policy, Entry]], Benchmark | None, Summary]:
    """The fixed policies' entries, the benchmark if it is one of the named ones, and the logger."""
    job, log, name = plan.job, plan.job.log, plan.benchmark
    policies = [each for each in (*plan.policies, name) if isinstance(each, FixedPolicy)]
    means = MeanModel.of(plan.survey)
    # Without features, the best that a model can do is the best action.
    one_action = name == "best-action" or (name == "best-model" and not job.model.contextual)
    contenders = Contenders.of(plan.survey, sign) if one_action and not log.has_available else None
    if plan.learners and not any(isinstance(each, Uniform) for each in policies):
        policies.append(Uniform())  # learners' intervals are measured against it
    smoothed = smoothings(plan, policies, workers)
    rules: list[Rule] = [
        smoothed[at].rule if at in smoothed else policy.bind(log)
        for at, policy in enumerate(policies)
    ]
    actions = contenders.actions if contenders else np.zeros(0, dtype=np.int32)
    # Where each fold's best action is a contender, its sums spare the benchmark a pass of its own.
    winners = sign * means.means == (sign * means.means).max(axis=1, keepdims=True)
    picked = winners[:, actions].any(axis=1).all() and winners.sum() == FOLDS
    adaptive = ADAPTIVE in plan.settings.estimators  # its weights differ between contenders
    spared = picked and job.ordering.order != "time" and not adaptive
    if name in ("best-action", "best-model") and not spared:
        rules.append(greedy(means if one_action else job.model, sign))
    grid = _grid(plan)
    if log.pool:
        sums, by_logger = score_pooled(job, rules, actions, grid, workers)
    else:
        parts = workers.map(
            "Scoring", partial(score_part, job, rules, actions, grid), range(log.parts)
        )
        sums, by_logger = with_support(reduce(FixedPass.merged, parts), log), []
    if adaptive:
        sums = with_adaptive(sums, job, rules, actions, workers)
    if spared:
        groups = np.arange(GROUPS)
        best = winners[:, actions].argmax(axis=1)[groups % FOLDS]
        sums.tallies.append(_untimed(plan, sums.contenders.map(lambda x: x[[best], groups])))

    def entry(index: int, policy: Policy) -> Entry:
        summary = Summary.of_fixed(sums.tallies[index])
        unsupported = float(share_of(summary.overall))
        found = {
            method: bounds(method, grid, sums.tables[index], plan.settings.confidence, unsupported)
            for method in plan.settings.bounds
            if grid and any(policy is each for each in plan.policies)
        }
        accepted = job.horizon.rate * float(summary.overall.total(WEIGHT))
        unlogged = (
            sums.unlogged[index] / summary.overall.total("rows") if index < len(policies) else 0.0
        )
        choice = smoothed[index].choice if index in smoothed else None
        return Entry(
            policy,
            summary,
            accepted=accepted if log.has_propensity else None,
            unlogged=unlogged,
            bounds=found,
            bandwidth=choice and choice.bandwidth,
            inflation=choice.inflation(plan.settings.confidence) if choice else 0.0,
            by_logger=by_logger[index] if index < len(by_logger) else None,
        )

    entries: list[tuple[Policy, Entry]] = [
        (policy, entry(i, policy)) for i, policy in enumerate(policies)
    ]
    logger, benchmark = logger_summary(plan, sums), None
    if name == "logged":
        benchmark = Benchmark(Entry(Policy(label="logged"), logger))
    elif isinstance(name, str):
        rankings, chosen = np.argsort(means.means, axis=1), np.flatnonzero(winners.any(axis=0))
        unsettled = one_action and not contenders and bool((rankings != rankings[0]).any())
        benchmark = Benchmark(
            entry(len(policies), Policy(label=name)),
            (contenders, Totals.of([sums.contenders])) if contenders else None,
            unsettled=unsettled,
            action=log.actions[chosen[0]] if contenders and len(chosen) == 1 else None,
            by_fold=unsettled or not one_action or (bool(contenders) and len(chosen) > 1),
        )
    return entries, benchmark, logger


def logger_summary(plan: Plan, sums: FixedPass) -> Summary:
    """The logger as a fixed policy whose weights are all 1."""

    def terms(own: Moments) -> Moments:
        rows = dict.fromkeys(["rows", WEIGHT, "weight²"], own["rows"])
        return Moments.of(rows | dict.fromkeys([WEIGHTED_REWARD, "dr.score"], own["reward"]))

    outcomes = terms(sums.logged_outcomes) if plan.metrics else None
    return Summary.of_fixed(_untimed(plan, terms(sums.logger))._replace(outcomes=outcomes))


def _untimed(plan: Plan, groups: Moments) -> Tally:
    """A tally whose curve is one point, as these sums do not say when each row came."""
    tally = plan.job.scoring.tally()
    for name in tally.curve.names:
        tally.curve[name][0] = groups[name].reshape(-1, CLUSTERS).sum(axis=0)
    return tally._replace(groups=groups)


def _grid(plan: Plan) -> Grid | None:
    log, settings = plan.job.log, plan.settings
    if not settings.bounds:
        return None
    log.require_propensity()
    if log.options.unit or log.weighted:
        raise SettingError(
            "--bounds needs independent rows of equal weight: no --unit or --weight."
        )
    if not any(isinstance(policy, FixedPolicy) for policy in plan.policies):
        raise SettingError("--bounds is for fixed policies, and none was given. Add -p uniform.")
    low, high = plan.setup.reward_range
    return Grid.of(log.min_propensity, min(low, log.reward_min), max(high, log.reward_max))
