"""A call from compiled code back into Python, at a fraction of the cost of numba's `objmode`."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def call_back(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the function whose `id` is the address with a tuple of arguments. What it raises
    passes through. The kernel must hold the GIL, and its caller must keep the function alive.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)

        def require(made: Any) -> None:
            with cgutils.if_unlikely(builder, cgutils.is_null(builder, made)):
                context.call_conv.return_exc(builder)

        context.nrt.incref(builder, arguments, args[1])  # boxing takes a reference
        boxed = python.from_native_value(arguments, args[1], context.get_env_manager(builder))
        require(boxed)
        result = python.call(builder.inttoptr(args[0], python.pyobj), boxed)
        python.decref(boxed)
        require(result)
        python.decref(result)
        return context.get_dummy_value()

    return types.void(types.intp, arguments), emit
