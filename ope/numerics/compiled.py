"""The ways in which numba is used here."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import cpu_target
from numba.extending import overload, register_jitable, typeof_impl
from numpy.typing import NDArray

from ope.numerics.arrays import Codes, read_only
from ope.numerics.cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])
_INLINED: set[Callable[..., Any]] = set()


def kernel(function: F, **options: Any) -> F:
    """Compile on first call, without the GIL, and keep the machine code between runs.

    It may be a closure over `inline` functions, constants and tuples of these, at any depth.
    A tuple of functions is indexed by a literal, or looped over with `numba.literal_unroll`.
    """
    options = {"nogil": True, "error_model": "numpy", **options}
    compiled = numba.njit(**options)(function)
    compiled._cache = KernelCache(function, options)
    return cast(F, compiled)


def bare_kernel(function: F) -> F:
    """A kernel that may not allocate, and so need not count references to the arrays it slices."""
    return kernel(function, _nrt=False)


def inline(function: F) -> F:
    """Leave a plain Python function that compiled code may also call, and inlines."""
    if function not in _INLINED:
        _INLINED.add(register_jitable(forceinline=True, error_model="numpy")(function))
    return function


def in_lanes(plain: Callable[..., Any], *dtypes: type) -> Callable[[F], F]:
    """Compile the decorated function in place of `plain`, which Python goes on calling.

    That is if the first arguments are contiguous vectors of these types. Else `plain` is compiled.
    """
    wanted = [(numba.from_dtype(np.dtype(each)), 1, "C") for each in dtypes]

    def register(quick: F) -> F:
        def choose(*given: Any, **named: Any) -> Any:
            found = [(x.dtype, x.ndim, x.layout) for x in given if isinstance(x, numba.types.Array)]
            return quick if found[: len(wanted)] == wanted else plain

        options = {"forceinline": True, "error_model": "numpy"}
        overload(plain, jit_options=options, strict=False)(choose)
        _INLINED.add(plain)
        return quick

    return register


@typeof_impl.register(FunctionType)
def _type_of(function: FunctionType, context: Any) -> Any:
    """numba knows an `inline` function on its own, but needs this to find one in a tuple."""
    if function in _INLINED:
        return cpu_target.typing_context._get_global_type(function)
    return typeof_impl.dispatch(object)(function, context)


def take_codes(table: NDArray[Any], codes: Codes) -> NDArray[Any]:
    """table[codes], for codes that are known to be in range. numpy would widen them first."""
    return _take_codes(read_only(table), read_only(codes))


@kernel
def _take_codes(table: NDArray[Any], codes: Codes) -> NDArray[Any]:
    found = np.empty(len(codes), table.dtype)
    for i in range(len(codes)):
        found[i] = table[codes[i]]
    return found
