"""Options that say what a log's columns mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ope.settings.files import FileOptions
from ope.settings.flags import option

COLUMNS = "Columns"


@dataclass(frozen=True, kw_only=True)
class LogOptions(FileOptions):
    """A column that is not named here is found by its usual names."""

    action: str | None = option(None, "The action that was taken.", COLUMNS, "COL")
    reward: str | None = option(None, "What it earned.", COLUMNS, "COL")
    propensity: str | float | None = option(
        None, "A column, a number, 'uniform' or 'estimate'. Never assumed.", COLUMNS, "COL"
    )
    time: str | None = option(None, "When the action was taken, or 'none'.", COLUMNS, "COL")
    date_order: str | None = option(
        None, "'dmy' or 'mdy', where 6/3/2019 could be either.", COLUMNS, "ORDER"
    )
    features: str | Sequence[str] | None = option(
        None, "Comma-separated names or globs, or 'none'. Default: guessed.", COLUMNS, "NAMES"
    )
    cost: bool = option(False, "Lower is better.", COLUMNS, kind=bool)
    unit: str | None = option(
        None, "Rows that share it (a user, a session) are not independent.", COLUMNS, "COL"
    )
    weight: str | None = option(None, "Sampling weights, for fixed policies.", COLUMNS, "COL")
    available: str | None = option(None, "List of the actions on offer.", COLUMNS, "COL")
    action_table: Any = option(None, "Features, one row per action.", COLUMNS, "FILE")
    action_features: str | Sequence[str] | None = option(
        None, "Per-row features of each action: globs or list columns.", COLUMNS, "NAMES"
    )
    reward_time: str | None = option(
        None, "When the reward became known; delays feedback in time order.", COLUMNS, "COL"
    )
    by: str | None = option(None, "Break the result down by this column.", COLUMNS, "COL")
    drop_invalid: bool = option(
        False, "Drop rows with a missing or impossible value, and count them.", COLUMNS, kind=bool
    )
