"""All that a run concludes, at each horizon that it ran for."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ope.decisions.gate import Gate
from ope.decisions.question import Question
from ope.decisions.sensitivity import Sensitivity
from ope.decisions.verdict import Verdict, judge
from ope.diagnostics.caveat import Caveat
from ope.diagnostics.groups import check_groups
from ope.diagnostics.replays import check_results
from ope.inference.scoreboard import Scoreboard
from ope.inference.summary import Totals
from ope.runs.passes import outcome_boards
from ope.runs.plan import Plan


@dataclass(frozen=True)
class Answer:
    """At one horizon. Only the log's warnings and its own bear on its verdict."""

    plan: Plan
    board: Scoreboard
    caveats: list[Caveat]  # its own
    verdict: Verdict
    outcomes: dict[str, Scoreboard]

    @classmethod
    def of(cls, plan: Plan, board: Scoreboard, of_log: list[Caveat], rows: int) -> "Answer":
        """`rows` are those of the log, a warm start's included."""
        outcomes = outcome_boards(plan, board)
        own = check_results(plan, board) + check_groups(plan, board, outcomes)
        verdict = judge(board, of_log + own, plan.job.log, rows)
        return cls(plan, board, own, verdict, outcomes)


class Findings(NamedTuple):
    main: Answer
    deployment: Answer | None  # at the log's full length, where no horizon was asked for
    extrapolated: Scoreboard | None
    question: Question
    gate: Gate | None
    caveats: list[Caveat]  # that concern no one horizon
    sensitivity: list[Sensitivity]
    response: Totals | None = None  # of always playing each bin of a continuous action

    def warnings(self) -> list[Caveat]:
        """Each once, and marked where it concerns one answer of two."""
        if self.deployment is None:
            return self.caveats + self.main.caveats
        replay, deployment = self.main.caveats, self.deployment.caveats
        return [
            *self.caveats,
            *(each if each in deployment else replace(each, scope="replay") for each in replay),
            *(replace(each, scope="deployment") for each in deployment if each not in replay),
        ]
