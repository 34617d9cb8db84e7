"""Each policy's loop is compiled once and kept on disk between runs."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba

from ope.numerics.compiled import bare_kernel, inline, kernel
from ope.policies.base import Learner
from ope.policies.custom import PythonLearner
from ope.replay.loop import make_loop


def loop_for(learner: Learner) -> Callable[..., int]:
    # A subclass may choose otherwise, so it does not inherit the shortcut.
    regime = learner._regime if "_regime" in vars(type(learner)) else Learner._regime
    functions = learner.probabilities, learner.chosen, learner.update, regime
    if isinstance(learner, PythonLearner):
        return make_loop(*functions, distrust=False)  # its own wrapper checks
    return _compiled(type(learner).__module__, *functions)


@cache
def _compiled(home: str, *functions: Callable[..., Any]) -> Callable[..., int]:
    foreign = not home.startswith("ope.")
    loop = make_loop(*map(inline, functions), distrust=foreign)
    if foreign and (home == "__main__" or not hasattr(sys.modules.get(home), "__file__")):
        return numba.njit(nogil=True, boundscheck=True)(loop)  # a notebook has no source to hash
    # numba's cache notices edits to the loop's own file only, and an entry whose module is gone
    # breaks all that share its name. So the name holds the module and a hash of all the source.
    digest = _source_hash({home, make_loop.__module__, *(each.__module__ for each in functions)})
    loop.__qualname__ = f"{home}.{digest}"
    return kernel(loop, boundscheck=True) if foreign else bare_kernel(loop)


def _source_hash(names: set[str]) -> str:
    """Hash these modules and all that they use from their own packages."""
    packages = {name.partition(".")[0] for name in names}
    sources: dict[str, bytes] = {}
    while names:
        module = sys.modules[names.pop()]
        sources[module.__name__] = Path(inspect.getfile(module)).read_bytes()
        for value in vars(module).values():
            name = value.__name__ if isinstance(value, ModuleType) else _home(value)
            # No compiled code comes from the package that reads logs.
            if name.partition(".")[0] in packages and not name.startswith("ope.data"):
                names |= {name} - sources.keys()
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:16]


def _home(value: object) -> str:
    return getattr(value, "__module__", None) or ""
