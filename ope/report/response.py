"""Value against a continuous action, as the document holds it."""

from typing import Any

import numpy as np

from ope.data import Log
from ope.inference.ignorance import share_of
from ope.inference.rewards import effective_rows
from ope.inference.scoreboard import Scoreboard
from ope.inference.summary import Totals


def describe_response(log: Log, board: Scoreboard, totals: Totals | None) -> list[dict[str, Any]]:
    """A bin that lacks support in some contexts gets bounds, and no value."""
    if log.axis is None or totals is None:
        return []
    edges, (value, low, high) = log.axis.edges, board.value(board.estimate(totals, board.lead))
    columns = {
        "action": (edges[:-1] + edges[1:]) / 2,
        "action_low": edges[:-1],
        "action_high": edges[1:],
        "ess": effective_rows(totals),
        "value": np.where(share_of(totals) > 0, np.nan, value),
        "value_low": np.asarray(low),
        "value_high": np.asarray(high),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
