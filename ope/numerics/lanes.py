"""Eight floats that move and multiply as one, and a prefetch hint.

The compiler does not vectorise loops as short as a bandit's actions. These map onto whatever
vector width the processor has. They do not check bounds, and the vectors exist only in
compiled code.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
NARROW = 4  # for light work, as eight at once lowers the clock of some processors
AHEAD = 24  # rows that are visited in random order are fetched this many visits early
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INT = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes()


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), kind.as_pointer())


def _add_product(builder: Any, total: Any, first: Any, second: Any) -> Any:
    product = builder.fmul(first, second, flags=["contract"])
    return builder.fadd(total, product, flags=["contract"])


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """The floats at a flat offset of a C-contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, _VECTOR)
        return builder.load(address, align=8, typ=_VECTOR)

    return _lanes(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, _VECTOR), align=8)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def zeros(typing: Any) -> Any:
    return _lanes(), lambda *_: ir.Constant(_VECTOR, [0.0] * LANES)


@intrinsic
def add_scaled(typing: Any, total: Any, lanes: Any, factor: Any) -> Any:
    """total + lanes · factor."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), args[2], _INT(0))
        spread = builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))
        return _add_product(builder, args[0], args[1], spread)

    return _lanes(_lanes, _lanes, types.float64), emit


@intrinsic
def add_square(typing: Any, total: Any, lanes: Any) -> Any:
    """total + lanes²."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _add_product(builder, args[0], args[1], args[1])

    return _lanes(_lanes, _lanes), emit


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
                vector = builder.insert_element(vector, value, _INT(lane))
            at = builder.add(args[1], args[1].type(start))
            address = _address(context, builder, signature, (args[0], at), kind)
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
    address = _address(context, builder, signature, args, ir.IntType(8))
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _INT(0), _INT(3), _INT(1)])
    return context.get_dummy_value()
