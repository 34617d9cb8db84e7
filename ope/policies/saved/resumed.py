"""A saved learner that goes on learning."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ope.data import Batch, Log
from ope.errors import PolicyError, listing
from ope.numerics.arrays import Floats
from ope.policies.base import Learner, Policy
from ope.policies.protocol import Setup
from ope.policies.saved.content import Content
from ope.policies.saved.policy import Learnt, log_reader, see
from ope.policies.saved.reading import Reader
from ope.policies.saved.state import LearnerState


@dataclass(frozen=True)
class OwnInputs:
    """A log's features as one saved learner encodes them, and their place in `Batch.own_inputs`."""

    reader: Reader
    start: int

    @property
    def end(self) -> int:
        layout, actions = self.reader.layout, len(self.reader.actions)
        return self.start + len(layout.center) + actions * len(layout.own_center)

    def read(self, batch: Batch, log: Log) -> Floats:
        seen = see(self.reader, batch, log)
        return np.hstack([self.reader.layout.filled(seen.raw), seen.own.reshape(len(batch), -1)])

    def of(self, batch: Batch) -> tuple[Floats, Floats]:
        """The context, and the actions' features."""
        assert batch.own_inputs is not None
        layout, numbers = self.reader.layout, batch.own_inputs[:, self.start : self.end]
        context, own = np.hsplit(numbers, [len(layout.center)])
        return context, own.reshape(len(batch), len(self.reader.actions), len(layout.own_center))


@dataclass(frozen=True, kw_only=True)
class Resumed(Learner):
    name = "saved"
    source: Learnt = field(repr=False)
    inputs: OwnInputs | None = field(default=None, repr=False, compare=False)

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        return {}

    def parameters(self) -> dict[str, Any]:
        return self.source.parameters()

    @property
    def spec(self) -> str:
        return self.source.spec

    @property
    def content(self) -> Content:
        return self.source.content

    @property
    def saved(self) -> LearnerState:
        assert isinstance(self.content.model, LearnerState)
        return self.content.model

    @property
    def contextual(self) -> bool:  # type: ignore[override]
        return self.saved.learner.contextual

    @property
    def importance_weighted(self) -> bool:  # type: ignore[override]
        return self.saved.learner.importance_weighted

    def bind(self, log: Log, start: int) -> Self:
        """`start` is the first free place in `Batch.own_inputs`."""
        if (offers := self.content.available) and not log.has_available:
            raise PolicyError(
                f"{self.title} was learnt with '{offers.column}' as the actions on offer. Name "
                "this log's column with --available."
            )
        if not self.contextual:
            return self
        return replace(self, inputs=OwnInputs(log_reader(self.content, log), start))

    def own_setup(self, run: Setup) -> Setup:
        """The saved one, for a run of this length and delay."""
        own = self.saved.setup(self.content.layout, self.content.actions)
        if own.actions != run.actions:
            lacking = [x for x in own.actions if x not in run.actions]
            new = [x for x in run.actions if x not in own.actions]
            causes = [f"the log lacks {listing(lacking)}"] * bool(lacking)
            causes += [f"it never met {listing(new)}"] * bool(new)
            raise PolicyError(
                f"{self.title} can go on learning only among its own actions, and "
                f"{' and '.join(causes) or 'the log has them in another order'}. Learn it "
                "again, or hold it fixed with frozen=true."
            )
        if own.cost != run.cost:
            raise PolicyError(
                f"{self.title} was learnt {'with' if own.cost else 'without'} --cost, and would "
                "now learn the opposite. Evaluate it in the same way."
            )
        if self.contextual and self.inputs is None:
            raise PolicyError(f"{self.title} reads its features from a log. Use ope evaluate.")
        return replace(own, horizon=run.horizon, delayed=run.delayed)

    def inner(self, setup: Setup) -> Learner:
        return self.saved.learner.resolved(setup)

    def state_bytes(self, setup: Setup) -> int:
        return self.inner(setup).state_bytes(setup)

    def start(self, setup: Setup) -> Any:
        return self.saved.restored(setup)


def resumed(policy: Policy) -> Policy:
    """A saved learner learns, unless it is frozen. Any other policy is left as it is."""
    if isinstance(policy, Learnt) and isinstance(policy.content.model, LearnerState):
        return policy if policy.frozen else Resumed(source=policy, label=policy.label)
    return policy


def bind_resumed(policies: list[Any], log: Log) -> tuple[list[Any], tuple[OwnInputs, ...]]:
    """The same policies, ready for this log, and what they read from it."""
    bound: list[Any] = []
    inputs: list[OwnInputs] = []
    for policy in policies:
        if isinstance(policy, Resumed):
            bound.append(policy.bind(log, inputs[-1].end if inputs else 0))
            inputs += filter(None, [bound[-1].inputs])
        else:
            bound.append(policy)
    return bound, tuple(inputs)
