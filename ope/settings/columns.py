"""Options that say what a log's columns mean."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import Meta

from ope.limits import MAX_BINS
from ope.settings.files import FileOptions
from ope.settings.flags import option
from ope.settings.kinds import (
    ColumnName,
    Label,
    Moment,
    Names,
    Several,
    Span,
    Switch,
    several,
    whole,
)

COLUMNS = "Columns"
KINDS = "Other kinds of log"
Bins = Annotated[int, Meta(ge=2, description="a whole number, at least 2"), whole]
DateOrder = Annotated[str, Meta(pattern=r"^(dmy|mdy)\Z", description="dmy or mdy")]


@dataclass(frozen=True, kw_only=True)
class LogOptions(FileOptions):
    """A column that is not named here is found by its usual names."""

    action: ColumnName | None = option(None, "The action that was taken.", COLUMNS, "COL")
    reward: ColumnName | None = option(None, "What it earned.", COLUMNS, "COL")
    outcomes: Several = option(
        (),
        "Another column to score each policy on; repeatable. Never a feature.",
        COLUMNS,
        "COL",
        names=("--outcome",),
    )
    propensity: str | float | None = option(
        None, "A column, a number, 'uniform' or 'estimate'. Never assumed.", COLUMNS, "COL"
    )
    propensity_of: Label | None = option(
        None, "Of two actions, the one whose probability --propensity gives.", COLUMNS, "LABEL"
    )
    time: Names | None = option(
        None, "When the action was taken: a column, DATE,CLOCK or 'none'.", COLUMNS, "COL"
    )
    clock: ColumnName | None = option(
        None, "The time of day, where --time holds only the date; or 'none'.", COLUMNS, "COL"
    )
    date_order: DateOrder | None = option(
        None, "'dmy' or 'mdy', where 6/3/2019 could be either.", COLUMNS, "ORDER"
    )
    features: Names | None = option(
        None, "Comma-separated names or globs, or 'none'. Default: guessed.", COLUMNS, "NAMES"
    )
    cost: Switch = option(False, "Lower is better.", COLUMNS)
    unit: ColumnName | None = option(
        None, "Rows that share it (a user, a session) are not independent.", COLUMNS, "COL"
    )
    weight: ColumnName | None = option(None, "Sampling weights.", COLUMNS, "COL")
    available: ColumnName | None = option(None, "List of the actions on offer.", COLUMNS, "COL")
    action_table: Any = option(None, "Features, one row per action.", COLUMNS, "FILE")
    action_features: Names | None = option(
        None, "Per-row features of each action: globs or list columns.", COLUMNS, "NAMES"
    )
    reward_time: ColumnName | None = option(
        None, "When the reward became known; delays feedback in time order.", COLUMNS, "COL"
    )
    by: Names | None = option(
        None, "Segments: a column, several crossed (a,b), or bins (age:4).", COLUMNS, "COL"
    )
    since: Moment | None = option(None, "Use only the rows from this time on.", COLUMNS, "TIME")
    until: Moment | None = option(None, "Use only the rows before this time.", COLUMNS, "TIME")
    drop_invalid: Switch = option(
        False, "Drop rows with a missing or impossible value, and count them.", COLUMNS
    )
    drop_duplicates: Switch = option(False, "Keep one of each set of identical rows.", COLUMNS)
    slate: ColumnName | None = option(
        None, "Rows that share it are the slots of one ranking.", KINDS, "COL"
    )
    position: ColumnName | None = option(
        None, "The row's slot in a ranking. Without --slate, values are per slot.", KINDS, "COL"
    )
    propensity_kind: Literal["conditional", "marginal", "joint"] | None = option(
        None, "Of a ranking's propensities: conditional, marginal or joint.", KINDS, "KIND"
    )
    action_group: ColumnName | None = option(
        None, "Each item's group, in --action-table or the log; for mips and offcem.", KINDS, "COL"
    )
    logger: ColumnName | None = option(None, "Which logger made the row.", KINDS, "COL")
    logger_probabilities: Names | None = option(
        None, "A column for each action, each logger, or each logger and action.", KINDS, "GLOB"
    )
    continuous: Switch = option(
        False, "The action is a number, such as a price, and --propensity a density.", KINDS
    )
    action_range: Span | None = option(
        None, "What a continuous action can be. Default: the log's extremes.", KINDS, "LOW,HIGH"
    )
    bins: Bins | None = option(
        None, "Let learners play N equal parts of that range.", KINDS, "N", limit=MAX_BINS
    )

    def label_names(self) -> list[str]:
        """The columns that are named as holding labels, in which 1.10 is not 1.1."""
        given = self.action, self.unit, self.logger, *several(self.by), self.available
        named = [str(x) for x in (*given, self.action_group, self.slate) if x is not None]
        return named + self.choice_columns()

    def choice_columns(self) -> list[str]:
        """Those that hold a policy's actions."""
        named = []
        for policy in (*getattr(self, "policies", ()), getattr(self, "benchmark", "")):
            spec = policy if isinstance(policy, str) else getattr(policy, "spec", "")
            named += re.findall(r'(?i)^\s*column:.*\baction\s*=\s*("[^"]*"|[^,]*)', str(spec))
        return named
