"""What arrays, and a policy that is known only at the logged action, allow of a run."""

from collections.abc import Sequence
from dataclasses import replace

from ope.data import Log
from ope.data.slates import SlateLog
from ope.errors import SettingError, listing
from ope.policies.fixed.rules import Column
from ope.settings.given import Predicted
from ope.settings.run import Settings

WEIGHTS_ALONE = ("snips", "ips", "replay", "clipped-ips")


def for_logged_probability(settings: Settings, policies: Sequence[object]) -> Settings:
    titles = [x.title for x in policies if isinstance(x, Column) and x.probability is not None]
    if not titles:
        return settings
    if settings.estimators == Settings.estimators:
        return replace(settings, estimators=WEIGHTS_ALONE[:2])
    if unfit := [name for name in settings.estimators if name not in WEIGHTS_ALONE]:
        raise SettingError(
            f"{titles[0]} gives the probability of the logged action alone, and {unfit[0]} needs "
            f"every action's. Choose from {listing(WEIGHTS_ALONE)}, or use column:probabilities=."
        )
    return settings


def require_single_actions(log: Log, settings: Settings) -> None:
    other = isinstance(log, SlateLog) or log.axis or log.grouping
    if other and isinstance(settings.reward_model, Predicted):
        raise SettingError(
            "An array as reward_model is for a plain log, and not for rankings, a continuous "
            "action or groups. Name a model, such as linear."
        )
