"""Each policy's loop is compiled once and kept on disk between runs."""

from collections.abc import Callable
from functools import cache
from typing import Any

from ope.numerics.compiled import bare_kernel, inline, kernel
from ope.policies.base import Learner
from ope.policies.custom import PythonLearner
from ope.replay.interpreted import python_loop
from ope.replay.loop import make_loop


def loop_for(learner: Learner) -> Callable[..., int]:
    if isinstance(learner, PythonLearner):
        return python_loop
    # A subclass may choose otherwise, so it does not inherit the shortcut.
    regime = learner._regime if "_regime" in vars(type(learner)) else Learner._regime
    functions = learner.probabilities, learner.chosen, learner.update, regime
    return _compiled(*functions, foreign=not type(learner).__module__.startswith("ope."))


@cache
def _compiled(*functions: Callable[..., Any], foreign: bool) -> Callable[..., int]:
    loop = make_loop(*map(inline, functions), distrust=foreign)
    return kernel(loop, boundscheck=True) if foreign else bare_kernel(loop)
