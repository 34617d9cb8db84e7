"""The checks on a log itself, before any policy is run."""

from typing import NamedTuple

from ope.data import Log
from ope.diagnostics.adaptive import check_adaptive
from ope.diagnostics.caveat import Caveat
from ope.diagnostics.drift import check_drift
from ope.diagnostics.features import check_segments, screen_features
from ope.diagnostics.propensity import check_propensities, describe_estimate
from ope.diagnostics.support import check_log_support
from ope.diagnostics.tails import check_tails
from ope.diagnostics.units import check_units
from ope.errors import SettingError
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
    _require_overlap(log, settings.reward_range)
    if log.dropped:
        message = (
            f"{log.dropped:,} of {log.rows + log.dropped:,} rows were dropped: "
            f"{log.dropped_reason.rstrip('.')}. If they differ from the rest, every value is "
            "biased. Repair them at the source if you can."
        )
        caveats.append(Caveat("dropped-rows", message, undermines=4 * log.dropped > log.rows))
    estimated = log.options.propensity == "estimate"
    if estimated:
        log, fit = estimate_propensities(log, settings.seed)
        caveats += describe_estimate(fit)
    surveyed = survey(log)
    if log.has_propensity:
        caveats += check_propensities(log, surveyed)
    log, suspects = screen_features(log)
    drift = check_drift(log, surveyed, order)
    if drift and settings.extrapolate:
        message = (
            "Rewards change over time, so --extrapolate spreads its steps over the log's own "
            "span, and gives learners no interval for more steps than the log has rows."
        )
        drift.append(Caveat("model-based", message))
    caveats += [
        *suspects,
        *check_segments(log),
        *check_units(log),
        *check_log_support(log, surveyed),
        *check_adaptive(log, settings, drift),
        *check_tails(log, surveyed, settings.reward_range, learners),
    ]
    return Examined(log, surveyed, caveats)


def _require_overlap(log: Log, reward_range: tuple[float, float] | None) -> None:
    low, high = reward_range or (log.reward_min, log.reward_max)
    if log.reward_min < log.reward_max and (high <= log.reward_min or low >= log.reward_max):
        raise SettingError(
            f"--reward-range {low:g},{high:g} lies outside the rewards, which run from "
            f"{log.reward_min:g} to {log.reward_max:g}, so a learner would see them all alike. "
            "Give the range in the column's own units."
        )
