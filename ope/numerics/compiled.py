"""The ways in which numba is used here."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from ope.numerics.arrays import Codes, read_only

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F, **options: Any) -> F:
    """Compile on first call, without the GIL, and keep the machine code between runs."""
    options = {"nogil": True, "error_model": "numpy", **options}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no writable cache folder
        return cast(F, numba.njit(**options)(function))


def bare_kernel(function: F) -> F:
    """A kernel that may not allocate, and so need not count references to the arrays it slices."""
    return kernel(function, _nrt=False)


def inline(function: F) -> F:
    """Leave a plain Python function that compiled code may also call, and inlines.

    A loop that closes over such functions can be cached; one over `njit` functions cannot.
    """
    _register(function)
    return function


@cache
def _register(function: Callable[..., Any]) -> None:
    register_jitable(forceinline=True, error_model="numpy")(function)


def take_codes(table: NDArray[Any], codes: Codes) -> NDArray[Any]:
    """table[codes], for codes that are known to be in range. numpy would widen them first."""
    return _take_codes(read_only(table), read_only(codes))


@kernel
def _take_codes(table: NDArray[Any], codes: Codes) -> NDArray[Any]:
    found = np.empty(len(codes), table.dtype)
    for i in range(len(codes)):
        found[i] = table[codes[i]]
    return found
