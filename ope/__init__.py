"""Off-policy evaluation of bandit policies on logged data.

>>> report = ope.evaluate("logs.parquet", policies=["ucb1", ope.LinUCB(alpha=0.5)])
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ope.errors import LimitError, LogError, OpeError, PolicyError, SettingError

if TYPE_CHECKING:
    from ope.comparison import compare as compare
    from ope.conversion import convert as convert
    from ope.evaluate import evaluate as evaluate
    from ope.inspection import inspect as inspect
    from ope.learn import learn as learn
    from ope.learned import LearnedPolicy as LearnedPolicy
    from ope.learned import apply as apply
    from ope.learned import load_policy as load_policy
    from ope.planning import plan as plan
    from ope.policies import *  # noqa: F403
    from ope.report.comparisons import Comparison as Comparison
    from ope.report.inspections import Inspection as Inspection
    from ope.report.plans import Plan as Plan
    from ope.report.report import Report as Report
    from ope.report.report import load_report as load_report
    from ope.tuning import tune as tune

# Loaded on first use, so that the command line starts without numba, polars or scikit-learn.
_HOMES = {
    "evaluate": "ope.evaluate",
    "tune": "ope.tuning",
    "plan": "ope.planning",
    "compare": "ope.comparison",
    "inspect": "ope.inspection",
    "convert": "ope.conversion",
    "Inspection": "ope.report.inspections",
    "learn": "ope.learn",
    "apply": "ope.learned",
    **dict.fromkeys(["LearnedPolicy", "load_policy"], "ope.learned"),
    "Plan": "ope.report.plans",
    "Comparison": "ope.report.comparisons",
    "Report": "ope.report.report",
    "load_report": "ope.report.report",
    "Learner": "ope.policies.base",
    "share_best": "ope.policies.choice",
    **dict.fromkeys(["Setup", "Decision", "Feedback"], "ope.policies.protocol"),
}
_ERRORS = [each.__name__ for each in (OpeError, LogError, PolicyError, SettingError, LimitError)]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name == "__all__":
        return [*_HOMES, *_ERRORS, *import_module("ope.policies").__all__]
    if name[0].isupper() and name in (policies := import_module("ope.policies")).__all__:
        return getattr(policies, name)
    raise AttributeError(f"module 'ope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__getattr__("__all__"))


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module ope.evaluate would otherwise hide the function of that name.
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
