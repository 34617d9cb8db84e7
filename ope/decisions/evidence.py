"""What it takes to be sure of a gap."""

from ope.diagnostics.caveat import Caveat
from ope.diagnostics.support import has_few_events
from ope.inference.bracket import Figure
from ope.inference.scoreboard import Entry, Scoreboard


def objections(caveats: list[Caveat], entries: list[Entry], board: Scoreboard) -> list[str]:
    titles = {None, *(entry.title for entry in entries)}
    codes = [each.code for each in caveats if each.undermines and each.policy in titles]
    return list(dict.fromkeys(codes + ["dm omits the model's error"] * (board.lead == "dm")))


def margin(gap: Figure, rivals: int, entries: list[Entry], board: Scoreboard) -> float:
    """How large the gap must be to be sure of it. Rough intervals count double."""
    low = gap.interval(1 - (1 - board.confidence) / rivals).low
    rough = any(has_few_events(each, board) for each in entries)
    noise = float(gap.value - low - gap.below)
    return noise * (2 if rough else 1) + float(gap.below) + board.rewards.rounding
