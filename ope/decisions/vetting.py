"""A limit that is a share of next to nothing is no limit. It is refused before any replay."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ope.decisions.question import Question
from ope.diagnostics.support import has_few_events
from ope.errors import SettingError
from ope.inference.scoreboard import Entry, Scoreboard
from ope.numerics.digits import spelled
from ope.policies.base import Learner, Policy
from ope.runs.passes import outcome_boards, run_passes
from ope.runs.plan import Plan
from ope.runs.workers import Threads


def vet_early(question: Question, plan: Plan, workers: Threads) -> None:
    """Where learners would run first, the reference is scored alone, unless it is one of them."""
    incumbent = [each for each in plan.policies if each.title == question.against]
    learns = any(isinstance(each, Learner) for each in incumbent)
    if plan.learners and not learns and any(_shares(question, plan)):
        settings = replace(plan.settings, bounds=())
        alone = replace(plan, policies=incumbent, benchmark="logged", settings=settings)
        board = run_passes(alone, workers)
        require_bases(question, plan, board, outcome_boards(alone, board))


def require_bases(
    question: Question, plan: Plan, board: Scoreboard, outcomes: Mapping[str, Scoreboard]
) -> None:
    for outcome, given, example in _shares(question, plan):
        own = board if outcome is None else outcomes[outcome]
        value, low, high = map(float, question.reference(own).interval(own.confidence))
        # One large value can take the interval to 0, though values of one sign cannot average it.
        entry = question.incumbent(own) or Entry(Policy(), own.logger)
        signed = own.rewards.extremes[0] >= 0 or own.rewards.extremes[1] <= 0
        plain = signed and not has_few_events(entry, own)
        if (low <= 0 <= high and not plain) or abs(value) <= own.rewards.rounding:
            raise SettingError(
                f"{given} is a share of the value of '{outcome or plan.job.log.options.reward}' "
                f"under {question.reference_name}, and that cannot be told from zero: "
                f"{spelled(value)}. Give an amount in the column's units, as in {example}."
            )


def _shares(question: Question, plan: Plan) -> Iterator[tuple[str | None, str, str]]:
    """Each relative limit's outcome, its flag, and an example of the other form."""
    if question.candidate and plan.settings.required_lift[1]:
        yield None, f"--require-lift {plan.settings.require_lift}", "--require-lift 0.01"
    for rail in question.guardrails:
        if rail.relative:
            example = f"{rail.column}{rail.side}{'-' if rail.amount < 0 else '+'}0.05"
            yield rail.column, f"--guardrail '{rail.text}'", f"--guardrail '{example}'"
