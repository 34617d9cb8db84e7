"""From a log and the settings to the job that the passes run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ope.data import GROUPS, Batch, Log
from ope.errors import SettingError
from ope.inference.tally import Scoring
from ope.models.reward import fit_reward_model
from ope.models.survey import Survey, survey
from ope.numerics.arrays import Mask
from ope.policies import UCB1, EpsilonGreedy, Exp3, LinUCB, Uniform
from ope.policies.base import Learner, Policy
from ope.policies.protocol import Setup
from ope.policies.setup import setup_for
from ope.replay.agent import Deployment, check_memory
from ope.replay.horizon import choose_horizon
from ope.replay.orders import Ordering
from ope.runs.job import Delays, Job
from ope.settings.run import Settings


@dataclass(frozen=True)
class Plan:
    job: Job
    survey: Survey  # of the scored rows
    settings: Settings
    policies: list[Policy]
    benchmark: Policy | str
    setup: Setup

    @property
    def learners(self) -> list[Learner]:
        return [each for each in (*self.policies, self.benchmark) if isinstance(each, Learner)]

    def deploy(self, learners: Sequence[Learner], setup: Setup) -> list[Deployment]:
        delay, batch = self.job.delays.longest, self.settings.batch
        return [Deployment.of(each, setup, delay, batch) for each in learners]


def order_for(log: Log, settings: Settings) -> str:
    order = settings.order or ("time" if log.timed else "shuffle")
    if order != "time" and log.has_reward_time:
        raise SettingError("--reward-time needs --order time and a --time column. Or use --delay.")
    if order == "time" and not log.timed:
        raise SettingError("--order time needs a time column. Name it with --time.")
    return order


def make_plan(
    log: Log, surveyed: Survey, policies: list[Policy], benchmark: Policy | str, settings: Settings
) -> Plan:
    order = order_for(log, settings)
    if not policies:
        contextual = [LinUCB()] if log.features or log.action_feature_columns else []
        policies = [UCB1(), *contextual, EpsilonGreedy(), Exp3(), Uniform()]
    learners = [each for each in (*policies, benchmark) if isinstance(each, Learner)]
    if learners and log.weighted:
        raise SettingError(
            f"{learners[0].title} learns, and a learner cannot be replayed on rows of unequal "
            f"weight ('{log.options.weight}'). Evaluate fixed policies, such as -p uniform."
        )
    warm = None
    if settings.warm_start:
        warm, log = _split_start(log, surveyed, order, settings.warm_start)
        surveyed = survey(log)
    horizon = choose_horizon(log, settings.horizon)
    reads_features = any(each.contextual for each in learners)
    setup = setup_for(log, horizon.steps, settings.reward_range, contextual=reads_features)
    delays = Delays(settings.delay)
    if log.has_reward_time and learners:
        delays = Delays.from_reward_times(log, surveyed.timeline, horizon.steps)
    sizes = len(log.segments), len(log.actions)
    scoring = Scoring.of(settings.estimators, log.min_propensity, *sizes)
    if learners:
        deployments = [Deployment.of(x, setup, delays.longest, settings.batch) for x in learners]
        copies = settings.replicates * (2 if settings.holdout else 1)
        check_memory(deployments, copies, scoring.bytes)

    model = fit_reward_model(log, surveyed, settings.reward_model, settings.seed)
    numbers = len(log.actions) * model.contextual
    if reads_features or model.contextual:
        numbers += len(log.encoding.center) + len(log.actions) * len(log.encoding.action_center)
    ordering = Ordering.of(log, order, horizon.rate, numbers, surveyed.timeline, settings.seed)
    job = Job(
        log=log,
        warm=warm,
        horizon=horizon,
        ordering=ordering,
        model=model,
        scoring=scoring,
        delays=delays,
        contextual=reads_features,
        holdout=settings.holdout,
        seed=settings.seed,
    )
    return Plan(job, surveyed, settings, policies, benchmark, setup)


def _split_start(log: Log, surveyed: Survey, order: str, amount: float) -> tuple[Log, Log]:
    """The first part of the base order, and the rest."""
    share = amount if amount < 1 else amount / log.rows
    if share >= 1:
        raise SettingError(
            f"--warm-start {amount:g} leaves none of the {log.rows:,} rows to score."
        )
    rows, newest_first, times = log.rows, log.newest_first, surveyed.timeline.times

    def early(batch: Batch) -> Mask:
        if order == "time":
            return np.asarray(batch.time < times[round(share * (len(times) - 1) + 0.499)])
        if order == "file":
            return (rows - 1 - batch.row if newest_first else batch.row) < round(share * rows)
        return batch.group < max(round(share * GROUPS), 1)

    return log.where(early), log.where(lambda batch: ~early(batch))
