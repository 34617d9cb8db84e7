"""All that a policy file holds, and the actions that follow from it."""

from typing import Annotated, Any

import msgspec
import numpy as np

from ope.data.fingerprint import Fingerprint
from ope.limits import MAX_FEATURES
from ope.numerics.arrays import Counts, Floats, Mask
from ope.policies.saved.boosted import Boosted
from ope.policies.saved.budget import Margin, Upgrades
from ope.policies.saved.features import Feature, Layout, Offers, PerAction, Seen
from ope.policies.saved.frozen import play
from ope.policies.saved.linear import Linear
from ope.policies.saved.record import Amount, Plain, require
from ope.policies.saved.state import LearnerState
from ope.policies.saved.tree import Condition, Tree, meets

VERSION = 1
Model = Tree | Linear | Boosted | LearnerState


class Gap(Plain, frozen=True):
    """Rows in which the log never had this action."""

    action: str
    where: list[Condition]  # all rows, if it is empty


class Content(Plain, frozen=True, kw_only=True):
    policy_version: int
    learned_as: str  # such as tree:depth=2
    actions: Annotated[list[str], msgspec.Meta(min_length=1)]
    features: list[Feature]
    action_features: list[PerAction] = msgspec.field(default_factory=list)
    available: Offers | None = None
    costs: list[Amount] = msgspec.field(default_factory=list)  # values are net of them
    budget_per_row: Amount | None = None
    gaps: list[Gap] = msgspec.field(default_factory=list)
    model: Model
    training: Fingerprint | None = None  # of the log that it was learnt from
    training_features: list[str] = msgspec.field(default_factory=list)  # that it sketches
    report: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        layout, count = self.layout, len(self.actions)
        require(len(set(self.actions)) == count, "an action is listed twice")
        require(len(layout.places) == len(self.features), "a feature is listed twice")
        require(layout.width <= MAX_FEATURES, f"it has over {MAX_FEATURES:,} features")
        require(len(self.costs) in (0, count), f"`costs` needs {count} numbers, one per action")
        require(self.costs or self.budget_per_row is None, "a budget needs `costs`")
        for each in self.action_features:
            columns = 1 if each.listed else count * len(each.center)
            require(len(each.columns) == columns, f"'{each.name}' needs {columns} columns")
        for gap in self.gaps:
            require(gap.action in self.actions, f"a gap's action, '{gap.action}', is unknown")
            for condition in gap.where:
                condition.question.check(layout)
        if isinstance(self.model, LearnerState):
            require(self.budget_per_row is None, "a learner takes no budget")
            self.model.check(layout, self.actions)
        else:
            self.model.check(layout, count)

    @property
    def layout(self) -> Layout:
        return Layout(self.features, self.action_features)

    @property
    def cost_of(self) -> Floats:
        return np.array(self.costs or [0.0] * len(self.actions))

    def allowed(self, seen: Seen) -> Mask:
        """What is on offer and has support; or, where nothing has, all that is on offer."""
        allowed, layout = seen.offered.copy(), self.layout
        for gap in self.gaps:
            allowed[:, self.actions.index(gap.action)] &= ~meets(gap.where, layout, seen.raw)
        return np.where(allowed.any(axis=1, keepdims=True), allowed, seen.offered)

    def upgrades(self, seen: Seen) -> Upgrades:
        return Upgrades.of(self.model.values(self.layout, seen), self.allowed(seen), self.cost_of)

    def probabilities(self, seen: Seen, margin: Margin, seeds: Counts | None = None) -> Floats:
        """Rows × actions; all 0 in a row that offers none of them.

        A learner that samples draws from each row's seed, which is by default its place.
        """
        if isinstance(self.model, LearnerState):
            seeds = np.arange(len(seen.raw)) if seeds is None else seeds
            among = seen._replace(offered=self.allowed(seen))
            return play(self.model, self.layout, self.actions, among, seeds)
        return margin.probabilities(self.upgrades(seen), len(self.actions))
