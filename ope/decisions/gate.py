"""Whether a launch may go ahead, for pipelines."""

from dataclasses import dataclass

import numpy as np

from ope.decisions.evidence import margin, objections
from ope.diagnostics.caveat import Caveat
from ope.inference.scoreboard import Scoreboard
from ope.numerics.digits import spelled
from ope.settings.run import Settings


@dataclass(frozen=True)
class Gate:
    lift: float
    passed: bool
    policy: str | None
    text: str


def hold_gate(board: Scoreboard, caveats: list[Caveat], settings: Settings) -> Gate | None:
    """Whether some policy surely beats the logged value by the lift, allowing for their number."""
    if settings.require_lift is None:
        return None
    lift = settings.lift_over(float(board.logged.value))
    if doubts := [each.code for each in caveats if each.provided]:
        return Gate(lift, False, None, f"Failed: no lift is certain while {doubts[0]} stands.")
    sure = {}
    for entry in board.entries:
        if entry.has_interval and not objections(caveats, [entry], board):
            gap = board.gain(board.of(entry, board.lead) - board.logged)
            least = float(gap.value) - margin(gap, len(board.entries), [entry], board)
            sure[entry.title] = least if np.isfinite(least) else -np.inf
    if not sure:
        return Gate(lift, False, None, "Failed: the warnings leave no policy's lift certain.")
    best = max(sure, key=lambda title: sure[title])
    least_sure, required = (spelled(x, sure[best] - lift) for x in (sure[best], lift))
    if sure[best] > lift:
        text = f"Passed: {best} beats the logged value by at least {least_sure}"
        return Gate(lift, True, best, f"{text}, and {required} was required.")
    text = f"Failed: a lift of {required} was required, and the most that is sure is"
    return Gate(lift, False, None, f"{text} {least_sure} ({best}).")
