"""From the training rows to a policy, and to the best single action that it must beat."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ope.data import Log
from ope.errors import LimitError, SettingError
from ope.learning.examples import Examples, read_examples
from ope.learning.recipes import AUTO, CONSTANT, Recipe
from ope.learning.scores import Scorer
from ope.learning.selection import CANDIDATES, TREES, Candidate, Fitter, choose, cross_validate
from ope.learning.support import find_gaps
from ope.learning.warm import warm_up
from ope.limits import MAX_LEARNT_ACTIONS
from ope.numerics.digits import spelled
from ope.policies.base import Learner
from ope.policies.saved.content import VERSION, Content
from ope.policies.saved.features import Layout
from ope.policies.saved.policy import offers_of
from ope.policies.saved.state import LearnerState
from ope.policies.saved.tree import Leaf, Tree, paths
from ope.runs.workers import Threads
from ope.settings.learning import LearnSettings


class Trained(NamedTuple):
    policy: Content
    baseline: Content  # the best single action, under the same limits
    candidates: list[Candidate]
    reward_model: str


def require_few_actions(log: Log) -> None:
    if len(log.actions) > MAX_LEARNT_ACTIONS:
        raise LimitError(
            f"The log has {len(log.actions):,} actions, and ope learn takes up to "
            f"{MAX_LEARNT_ACTIONS}. Group them, with --sql."
        )


def train(
    log: Log, layout: Layout, recipe: Any, settings: LearnSettings, rows: int, as_sql: bool
) -> Trained:
    """`log` has the training rows, of the `rows` that the budget is for."""
    examples = read_examples(log, layout)
    frame = Content(
        policy_version=VERSION,
        learned_as=CONSTANT,
        actions=list(log.actions),
        features=layout.features,
        action_features=layout.per_action,
        available=offers_of(log),
        costs=[] if log.costs is None else log.costs.tolist(),
        budget_per_row=None if settings.budget is None else settings.budget / rows,
        gaps=find_gaps(log, examples, layout),
        model=Tree(Leaf([0.0] * len(log.actions))),
    )
    allowed = frame.allowed(examples.seen)
    _require_affordable(frame, examples, allowed, rows)
    scorer = Scorer.of(log, examples, layout, allowed, settings.reward_model, settings.seed)
    fitter, each = Fitter(frame, settings.seed), partial(Threads(settings.jobs).map, "Learning")
    candidates: list[Candidate] = []
    if recipe.name == AUTO:
        recipes = TREES * bool(layout.width) if as_sql else CANDIDATES
        if recipes and (layout.width or layout.per_action):
            candidates = cross_validate(fitter, scorer, recipes, settings.confidence, each)
        recipe = choose(candidates)
    scores = scorer.scores()
    policy, baseline = (
        trimmed(
            warm_up(frame, own, log, examples, settings)
            if isinstance(own, Learner)
            else fitter.content(own, fitter.fit(own, scores, each))
        )
        for own in (recipe, Recipe(CONSTANT))
    )
    return Trained(policy, baseline, candidates, scorer.model)


def trimmed(content: Content) -> Content:
    """A tree needs only the columns that it asks about, and a context-free learner has none."""
    model, lists = content.model, [gap.where for gap in content.gaps]
    if isinstance(model, Tree):
        lists += [where for where, _ in paths(model.root)]
    elif not isinstance(model, LearnerState) or model.learner.contextual:
        return content
    used = {condition.question.column for where in lists for condition in where}
    features = [each for each in content.features if each.column in used]
    return replace(content, features=features, action_features=[])


def _require_affordable(frame: Content, examples: Examples, allowed: Any, rows: int) -> None:
    cheapest = np.where(allowed, frame.cost_of, np.inf).min(axis=1)
    least = float(np.average(cheapest, weights=examples.weight))
    if frame.budget_per_row is not None and least > frame.budget_per_row * (1 + 1e-9):
        raise SettingError(
            f"--budget {frame.budget_per_row * rows:g} does not cover the cheapest actions with "
            f"support, which cost about {spelled(least * rows)} for the log's {rows:,} rows. "
            "Raise it: it is a total, and not an amount for each row."
        )
