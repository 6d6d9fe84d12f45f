"""Calls one kernel from another through its address.

Numba compiles a callee again inside each of its callers, and inside theirs. For a large kernel
that is most of a first run's time.
"""

from typing import Any

import numba
from numba.core import cgutils, types
from numba.extending import intrinsic


def address_of(kernel: Any, arguments: tuple[Any, ...]) -> int:
    """Of the kernel's version for such arguments. It holds only in this process."""
    signature = tuple(map(numba.typeof, arguments))
    kernel.compile(signature)
    compiled = kernel.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic  # type: ignore[untyped-decorator]
def call_at(_: Any, address: Any, arguments: Any) -> Any:
    """Call a kernel that returns nothing, with arguments of the types that gave its address."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kinds, convention = tuple(arguments), context.call_conv
        function = convention.get_function_type(types.void, kinds)
        callee = builder.inttoptr(values[0], function.as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        status = convention.call_function(builder, callee, types.void, kinds, given)[0]
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.void(address, arguments), emit
