"""Learners at a horizon that exact replay cannot reach, and the rule that picks their method."""

from dataclasses import replace

import numpy as np

from ope.inference.scoreboard import FEWEST_REPLICATES, Benchmark, Entry, Scoreboard
from ope.inference.summary import Summary
from ope.models.reward import Fitting, has_named_features
from ope.policies.base import Learner
from ope.policies.custom import PythonLearner
from ope.replay.agent import check_memory
from ope.runs.plan import Plan
from ope.runs.splits import Splitting
from ope.runs.workers import Threads

# A contextual learner is resampled only with this many effective rows for each action and
# parameter in a half. With fewer it learns the rows by heart, and the bracket is wide.
ROWS_PER_PARAMETER = 100
MOST_DRAWS, MOST_PYTHON_DRAWS = 2**21, 2**17  # in a run; a step takes about one for each action
BUDGET = 4 * 10**7  # rows × actions, counting at least 10, up to which the default run goes on


def method_for(plan: Plan, learner: Learner) -> str:
    log = plan.job.log
    if not log.has_propensity:
        return "model"
    if not learner.contextual or not log.has_features:
        return "resampled"
    parameters = 1 + plan.setup.n_features + plan.setup.n_action_features
    plenty = plan.survey.effective_rows.min() / 2 >= ROWS_PER_PARAMETER * parameters
    most = MOST_PYTHON_DRAWS if isinstance(learner, PythonLearner) else MOST_DRAWS
    cheap = plan.job.horizon.steps * len(log.actions) <= most
    changing = log.has_available and plan.job.ordering.order == "time"
    return "resampled" if plenty and cheap and not changing else "model"


def deploy_learners(plan: Plan, workers: Threads, extrapolating: bool = False) -> list[Entry]:
    """An entry for each of the plan's learners, bracketed by its two scores."""
    if not plan.learners:
        return []
    job, settings = plan.job, plan.settings
    deployments = plan.deploy()
    count = -(-settings.replicates // 2)
    check_memory(deployments, 1 + min(workers.jobs, count) * (2 if job.holdout else 1))
    methods = ["model" if extrapolating else method_for(plan, each) for each in plan.learners]
    fitting = None
    if _simulator_reads_features(plan, extrapolating):
        fitting = Fitting.of(job.log, settings.reward_model, job.seed)
    splitting = Splitting(job, deployments, methods, fitting, plan.drifts)
    splits = workers.split(splitting, count)
    varied = settings.replicates >= FEWEST_REPLICATES and not plan.outlasts_drift

    entries = []
    for index, (learner, method) in enumerate(zip(plan.learners, methods, strict=True)):
        blind = method == "model" and is_blind(plan, learner, extrapolating)
        *scores, apart = zip(*(split[index] for split in splits), strict=True)
        held_out, in_sample = (
            Entry(
                deployments[index].learner,
                Summary.of([each.learning for each in outcomes]),
                method,
                _steps_taken(plan, extrapolating),
                frozen=Summary.of([each.frozen for each in outcomes]).overall
                if job.holdout
                else None,
                varied=varied and not blind,
                apart=np.square(apart).mean(axis=0),
            )
            for outcomes in scores
        )
        plays = held_out.summary.plays.sum(axis=(0, 1))
        unlogged = float(plays[job.unlogged].sum() / max(plays.sum(), 1))
        held_out, in_sample = (replace(each, unlogged=unlogged) for each in (held_out, in_sample))
        entries.append(replace(held_out, in_sample=in_sample))
    return entries


def _steps_taken(plan: Plan, extrapolating: bool) -> float | None:
    """None for a figure that is model-based throughout."""
    scored = plan.job.log.has_propensity and not extrapolating
    return float(plan.job.horizon.steps) if scored else None


def _simulator_reads_features(plan: Plan, extrapolating: bool) -> bool:
    """Guessed features are safe here, where real rows judge what was learnt from them."""
    if plan.job.log.has_propensity and not extrapolating:
        return plan.job.contextual and plan.job.log.has_features
    return has_named_features(plan.job.log) and plan.job.model.contextual


def is_blind(plan: Plan, learner: Learner, extrapolating: bool) -> bool:
    """A simulator that ignores the features cannot show what a contextual learner would gain."""
    needs = learner.contextual and plan.job.log.has_features
    return needs and not _simulator_reads_features(plan, extrapolating)


def _again(plan: Plan, workers: Threads, board: Scoreboard, extrapolating: bool) -> Scoreboard:
    """The scoreboard at another horizon, where fixed policies earn the same for each step."""
    learnt = iter(deploy_learners(plan, workers, extrapolating))
    steps = _steps_taken(plan, extrapolating)
    entries = [next(learnt) if x.learns else replace(x, accepted=steps) for x in board.entries]
    benchmark = Benchmark(next(learnt)) if board.benchmark.entry.learns else board.benchmark
    return replace(board, entries=entries, benchmark=benchmark, horizon=plan.job.horizon.steps)


def extrapolate(plan: Plan, workers: Threads, board: Scoreboard) -> Scoreboard | None:
    if plan.settings.extrapolate is None:
        return None
    longer = plan.lasting(plan.settings.extrapolate)
    estimators = ("dr",) if plan.job.log.has_propensity else ("dm",)
    return replace(_again(longer, workers, board, True), estimators=estimators)


def fits_budget(plan: Plan) -> bool:
    log = plan.job.log
    return not plan.learners or log.rows * max(len(log.actions), 10) <= BUDGET


def at_full_length(plan: Plan, workers: Threads, board: Scoreboard) -> tuple[Plan, Scoreboard]:
    """For as many steps as the log has rows."""
    longer = plan.lasting(plan.job.log.rows)
    if not plan.job.horizon.replayed and plan.job.horizon.steps == plan.job.log.rows:
        return plan, board
    return longer, _again(longer, workers, board, False)
