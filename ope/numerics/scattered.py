"""Reading and adding at places in random order, from compiled code. Bounds are not checked."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from ope.numerics.lanes import INT, address_of

NARROW = 4  # for light work, as eight at once lowers the clock of some processors
AHEAD = 24  # rows that are visited in random order are fetched this many visits early


@intrinsic
def add_at(typing: Any, array: Any, offset: Any, values: Any, factor: Any) -> Any:
    """Add a tuple of floats, each times the factor, to those at a flat offset."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        floats = [builder.fmul(x, args[3]) for x in cgutils.unpack_tuple(builder, args[2])]
        for start in range(0, len(floats), NARROW):
            part = floats[start : start + NARROW]
            kind = ir.VectorType(ir.DoubleType(), len(part))
            vector = ir.Constant(kind, None)
            for lane, value in enumerate(part):
                vector = builder.insert_element(vector, value, INT(lane))
            at = builder.add(args[1], args[1].type(start))
            address = address_of(context, builder, signature, (args[0], at), kind)
            total = builder.fadd(builder.load(address, align=8, typ=kind), vector)
            builder.store(total, address, align=8)

    floats = types.UniTuple(types.float64, len(values))
    return types.void(array, types.intp, floats, types.float64), emit


def prefetch(array: Any, offset: int) -> None:
    """Ask for the memory at a flat offset ahead of its use. Plain Python does nothing."""


@type_callable(prefetch)
def _type_prefetch(typing: Any) -> Any:
    return lambda array, offset: types.void


@lower_builtin(prefetch, types.Array, types.Integer)
def _emit_prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = address_of(context, builder, signature, args, ir.IntType(8))
    kind = ir.FunctionType(ir.VoidType(), [address.type, INT, INT, INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, INT(0), INT(3), INT(1)])
    return context.get_dummy_value()
