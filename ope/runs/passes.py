"""Run a plan's passes over the log, and gather their sums on a scoreboard."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ope.inference.rewards import Rewards
from ope.inference.scoreboard import FEWEST_REPLICATES, Benchmark, Entry, Scoreboard
from ope.inference.steering import Steering
from ope.inference.summary import ACCEPTED, Summary
from ope.policies.base import Learner
from ope.policies.fixed.rules import Uniform
from ope.replay.agent import check_memory
from ope.runs.extrapolation import Extrapolation
from ope.runs.plan import Plan
from ope.runs.standing import score_fixed
from ope.runs.workers import Threads

BENCHMARKS = ("best-action", "best-model", "logged")


def run_passes(plan: Plan, workers: Threads) -> Scoreboard:
    settings, log = plan.settings, plan.job.log
    sign = -1.0 if log.options.cost else 1.0
    fixed, benchmark, logger = score_fixed(plan, workers, sign)
    rewards, steering = Rewards.of(log, plan.survey), None
    if uniform := next((entry for policy, entry in fixed if isinstance(policy, Uniform)), None):
        timed = plan.job.ordering.order == "time"
        steering = Steering(rewards, uniform.summary.overall, timed, sign)
    if log.has_propensity:
        learnt = _replay(plan, workers)
    else:
        learnt = simulate_learners(plan, workers, plan.learners, plan.job.horizon.steps)
    entries = {
        id(policy): entry for policy, entry in (*fixed, *zip(plan.learners, learnt, strict=True))
    }
    return Scoreboard(
        entries=[entries[id(policy)] for policy in plan.policies],
        benchmark=benchmark or Benchmark(entries[id(plan.benchmark)]),
        logger=logger,
        rewards=rewards,
        steering=steering if log.has_propensity else None,
        horizon=plan.job.horizon.steps,
        sign=sign,
        estimators=tuple(settings.estimators),
        confidence=settings.confidence,
    )


def _replay(plan: Plan, workers: Threads) -> list[Entry]:
    if not plan.learners:
        return []
    job, replicates = plan.job, plan.settings.replicates
    deployments = plan.deploy(plan.learners, plan.setup)
    # The log's own luck moves the count by up to √T, and an approximate replay may lose 2%.
    expected = job.horizon.rate * job.log.rows
    enough = expected - max(4 * math.sqrt(expected), 0.05 * expected)
    varied = replicates >= FEWEST_REPLICATES and job.ordering.order != "file"
    entries = []
    for deployment, outcomes in zip(
        deployments, workers.replay(job, deployments, replicates), strict=True
    ):
        summary = Summary.of([outcome.learning for outcome in outcomes])
        frozen = Summary.of([each.frozen for each in outcomes]).overall if job.holdout else None
        accepted = float(summary.overall.total(ACCEPTED))
        entries.append(
            Entry(deployment.learner, summary, accepted, frozen, accepted < enough, varied)
        )
    return entries


def simulate_learners(
    plan: Plan, workers: Threads, learners: Sequence[Learner], steps: int
) -> list[Entry]:
    """Model-based entries for a run of this many steps."""
    if not learners:
        return []
    job, settings = plan.job, plan.settings
    deployments = plan.deploy(learners, replace(plan.setup, horizon=steps))
    check_memory(deployments, 1 + workers.jobs)
    extrapolation = Extrapolation(job, deployments, steps, settings.reward_model)
    # The halves are in this process's memory, so this runs here even with a cluster.
    local = Threads(workers.jobs)
    runs = list(local.map("Simulating", extrapolation.replicate, range(settings.replicates)))
    varied = settings.replicates >= FEWEST_REPLICATES
    return [
        Entry(
            each.learner,
            Summary.of(sums),
            varied=varied and can_simulate(plan, each.learner),
            simulated=True,
        )
        for each, sums in zip(deployments, zip(*runs, strict=True), strict=True)
    ]


def can_simulate(plan: Plan, learner: Learner) -> bool:
    """A simulator that ignores the features cannot show what a contextual learner would gain."""
    log = plan.job.log
    has_features = bool(log.features or log.action_feature_columns)
    return plan.job.model.contextual or not (learner.contextual and has_features)


def extrapolate(plan: Plan, workers: Threads, board: Scoreboard) -> Scoreboard | None:
    """The scoreboard again at the horizon of --extrapolate, where fixed policies earn the same."""
    steps = plan.settings.extrapolate
    if steps is None:
        return None
    learnt = iter(simulate_learners(plan, workers, plan.learners, steps))
    entries = [next(learnt) if entry.learns else entry for entry in board.entries]
    benchmark = Benchmark(next(learnt)) if board.benchmark.entry.learns else board.benchmark
    estimators = ("dr",) if plan.job.log.has_propensity else ("dm",)
    return replace(
        board, entries=entries, benchmark=benchmark, horizon=steps, estimators=estimators
    )
