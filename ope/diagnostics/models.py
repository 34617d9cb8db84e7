"""Whether a classifier that was given as a policy may be one of rewards."""

from collections.abc import Iterable

from ope.data import Log
from ope.diagnostics.caveat import Caveat
from ope.policies.custom import Model
from ope.policies.reward_classifiers import REMEDY


def check_models(log: Log, policies: Iterable[object]) -> list[Caveat]:
    """What is sure is refused when the model is bound to the log. This is for the doubtful."""
    message = (
        "Its classes, 0 and 1, were played as actions, and it never chooses the log's others. "
        f"If it predicts rewards, such as clicks, its value means nothing. {REMEDY}"
    )
    return [
        Caveat("reward-classifier", message, policy.title)
        for policy in policies
        if isinstance(policy, Model) and (likeness := policy.likeness(log)) and likeness.partial
    ]
