"""The checks on a log itself, before any policy is run."""

from typing import NamedTuple

from ope.data import Log
from ope.data.costs import costs_of
from ope.diagnostics.adaptive import check_adaptive
from ope.diagnostics.caveat import Caveat
from ope.diagnostics.clusters import clustered_columns, describe_clusters
from ope.diagnostics.drift import check_drift
from ope.diagnostics.duplicates import check_duplicates
from ope.diagnostics.features import check_segments, screen_features
from ope.diagnostics.late import describe_late_rewards, find_late_rewards
from ope.diagnostics.places import check_places
from ope.diagnostics.propensity import check_propensities, describe_estimate
from ope.diagnostics.sharing import glance_at
from ope.diagnostics.support import check_log_support
from ope.diagnostics.tails import check_tails
from ope.diagnostics.treated import check_reading
from ope.diagnostics.units import check_units
from ope.errors import LimitError, SettingError
from ope.estimators import ADAPTIVE
from ope.limits import MAX_ACTIONS
from ope.models.deficiency import Deficiency
from ope.models.propensity import estimate_propensities
from ope.models.survey import Survey, survey
from ope.runs.plan import order_for
from ope.settings.run import Settings


class Examined(NamedTuple):
    log: Log  # with estimated propensities if asked for, and without suspect guessed features
    survey: Survey
    caveats: list[Caveat]

    @property
    def drifts(self) -> bool:
        return any(each.code == "drift" for each in self.caveats)


def examine(log: Log, settings: Settings, learners: bool = True) -> Examined:
    """`learners` is whether any will run on it."""
    order, caveats = order_for(log, settings), []
    costs = None if settings.action_cost is None else costs_of(settings.action_cost, log.actions)
    _require_overlap(log if costs is None else log.net_of(costs), settings.reward_range)
    if log.dropped:
        message = (
            f"{log.dropped:,} of {log.rows + log.dropped:,} rows were dropped: "
            f"{log.dropped_reason.rstrip('.')}. If they differ from the rest, every value is "
            "biased. Repair them at the source if you can."
        )
        caveats.append(Caveat("dropped-rows", message, undermines=4 * log.dropped > log.rows))
    glance = glance_at(log)
    copies = check_duplicates(log, glance)
    if log.options.propensity == "estimate":
        _require_few_actions(log)
        log, fit = estimate_propensities(log, settings.seed)
        caveats += describe_estimate(fit, settings.sensitivity is not None)
        glance = glance_at(log)
    clustered = [] if copies else clustered_columns(log, glance)
    del glance
    # The later tests take rows for independent, and would blame these faults on something else.
    dependent = copies + describe_clusters(log, clustered)
    surveyed = survey(log)
    mismatch = [] if dependent else check_propensities(*_supported(log, surveyed))
    misread = [] if dependent or log.axis else check_reading(log, otherwise_wrong=bool(mismatch))
    caveats += dependent + (misread or mismatch)
    # Weights balance a feature only if every action had a chance in every context.
    weighable = not (dependent or misread or log.axis)
    log, suspects = screen_features(log, weighable, [each.column for each in clustered])
    coarse = (view := log.by_group(), survey(view) if log.grouping else surveyed)
    late, drift = _over_time(*coarse, order, ADAPTIVE in settings.estimators, bool(clustered))
    if drift and settings.extrapolate:
        message = (
            "Rewards change over time, so --extrapolate spreads its steps over the log's own "
            "span, and gives learners no interval for more steps than the log has rows."
        )
        drift.append(Caveat("model-based", message))
    caveats += [
        *suspects,
        *check_segments(log, weighable),
        *([] if clustered else check_units(log, settings.choice_columns())),
        *check_places(log),
        *check_log_support(*coarse, surveyed.deficient),
        *late,
        *check_adaptive(log, settings, drift),
        *check_tails(*coarse, settings.reward_range, learners),
    ]
    if costs is not None:  # last, as the checks are sharper on the rewards as they were logged
        log = log.net_of(costs)
        surveyed = survey(log)
    return Examined(log, surveyed, caveats)


def _require_few_actions(log: Log) -> None:
    if len(log.actions) > MAX_ACTIONS:
        raise LimitError(
            f"--propensity estimate takes up to {MAX_ACTIONS:,} actions, and the log has "
            f"{len(log.actions):,}. Give the logged propensities."
        )


def _supported(log: Log, surveyed: Survey) -> tuple[Log, Survey]:
    """Rows without support have their own warning, and leave the others' propensities right."""
    if not 0 < surveyed.deficient < log.rows:
        return log, surveyed
    deficiency = Deficiency.of(log)
    rest = log.where(lambda batch: ~deficiency.rows(batch))
    return rest, survey(rest)


def _over_time(
    log: Log, surveyed: Survey, order: str, needs_stable: bool, clustered: bool
) -> tuple[list[Caveat], list[Caveat]]:
    """The warnings of late rewards, and of the drift that these do not explain."""
    drift = check_drift(log, surveyed, order)
    late = None if clustered else find_late_rewards(log, surveyed)
    if late is None:
        return [], drift
    if drift:
        settled = log.where(late.is_settled)
        drift = check_drift(settled, survey(settled), order)
    return [describe_late_rewards(log, late, needs_stable)], drift


def _require_overlap(log: Log, reward_range: tuple[float, float] | None) -> None:
    low, high = reward_range or (log.reward_min, log.reward_max)
    if log.reward_min < log.reward_max and (high <= log.reward_min or low >= log.reward_max):
        raise SettingError(
            f"--reward-range {low:g},{high:g} lies outside the rewards, which run from "
            f"{log.reward_min:g} to {log.reward_max:g}, so a learner would see them all alike. "
            "Give the range in the column's own units."
        )
