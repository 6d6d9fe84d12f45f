"""Teaches Numba the types of `core.lanes`, and their operators."""

import itertools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from llvmlite import ir
from numba.core import types
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 32
PART = 8
"""Whole vectors hide the latency of a long chain. Parts let many values stay in registers."""

DOUBLE, LONG, INT = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
FLOATS, LONGS = ir.VectorType(DOUBLE, WIDTH), ir.VectorType(LONG, WIDTH)
SHORT_FLOATS = ir.VectorType(DOUBLE, PART)


def _new_type(name: str, representation: Any) -> Any:
    def initialise(self: Any, manager: Any, front: Any) -> None:
        models.PrimitiveModel.__init__(self, manager, front, representation)

    # A module-level name lets Numba's cache pickle the type.
    kind = globals()[name] = type(name, (types.Type,), {"__module__": __name__})
    register_model(kind)(type(f"{name}Model", (models.PrimitiveModel,), {"__init__": initialise}))
    return kind(name)


LANES = _new_type("LanesType", FLOATS)
MASK = _new_type("MaskType", ir.VectorType(ir.IntType(1), WIDTH))
POINTER = _new_type("PointerType", FLOATS.as_pointer())
LANES_PART = _new_type("PartType", SHORT_FLOATS)
PART_POINTER = _new_type("PartPointerType", FLOATS.as_pointer())
INDICES = "Lanes or an integer, passed on as it is."
FLOAT, INDEX, ARRAY = types.float64, types.int64, types.Array


def repeat(builder: Any, scalar: Any, width: int = WIDTH) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, width)(None), scalar, INT(0))
    return shuffle(builder, single, single, [0] * width)


def shuffle(builder: Any, low: Any, high: Any, order: Any) -> Any:
    return builder.shuffle_vector(low, high, ir.VectorType(INT, len(order))(list(order)))


def define(function: Any, result: Any, parameters: tuple[Any, ...], emit: Any) -> None:
    """Teach Numba one signature. Scalars stand for lanes, except as an operator's only operands."""
    accepted: dict[Any, list[Any]] = {
        LANES: [type(LANES), types.Number],
        LANES_PART: [type(LANES_PART), types.Number],
        INDEX: [types.Integer],
        ARRAY: [ARRAY],
        INDICES: [type(LANES), types.Integer],
    }
    choices = itertools.product(*(accepted.get(each, [type(each)]) for each in parameters))
    needs_vector = function.__module__ == "_operator" or result is LANES_PART
    signatures = [kinds for kinds in choices if not (needs_vector and set(kinds) == {types.Number})]

    def typer(*given: Any) -> Any:
        matches = (all(map(isinstance, given, kinds, strict=True)) for kinds in signatures)
        return result if any(matches) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def convert(value: Any, given: Any, wanted: Any) -> Any:
            if wanted is ARRAY:
                return context.make_array(given)(context, builder, value).data
            if wanted is INDICES:
                return value
            if wanted in (LANES, LANES_PART) and given != wanted:
                width = context.get_value_type(wanted).count
                return repeat(builder, context.cast(builder, value, given, FLOAT), width)
            return context.cast(builder, value, given, wanted)

        value = emit(builder, *map(convert, values, signature.args, parameters, strict=True))
        return context.get_dummy_value() if result is types.void else value

    # Numba reads a typer's parameter list, and rejects *args.
    typers = [
        lambda: typer(),
        lambda a: typer(a),
        lambda a, b: typer(a, b),
        lambda a, b, c: typer(a, b, c),
    ]
    type_callable(function)(lambda _: typers[len(parameters)])
    for kinds in signatures:
        lower_builtin(function, *kinds)(lower)


def primitive(result: Any, *parameters: Any) -> Callable[[Any], Callable[..., Any]]:
    """Turn a function that emits LLVM instructions into one that kernels can call."""

    def decorate(emit: Any) -> Callable[..., Any]:
        def function(*_: Any) -> NoReturn:
            raise TypeError(f"{emit.__name__} exists only inside a compiled kernel.")

        function.__name__ = function.__qualname__ = emit.__name__
        define(function, result, parameters, emit)
        return function

    return decorate


def arithmetic(instruction: str) -> Any:
    # "contract" allows fused multiply-add and, unlike fastmath, leaves infinities alone.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Any:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _define_algebra(vector: Any, address: Any, representation: Any) -> None:
    def at(builder: Any, start: Any, index: Any) -> Any:
        return builder.bitcast(builder.gep(start, [index]), representation.as_pointer())

    def load(builder: Any, start: Any, index: Any) -> Any:
        return builder.load(at(builder, start, index), align=8)

    def store(builder: Any, start: Any, index: Any, value: Any) -> None:
        builder.store(value, at(builder, start, index), align=8)

    instructions = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
    for name, instruction in instructions.items():
        for function in (getattr(operator, name), getattr(operator, f"i{name}")):
            define(function, vector, (vector, vector), arithmetic(instruction))
    define(operator.neg, vector, (vector,), lambda builder, a: builder.fneg(a))
    define(operator.add, address, (address, INDEX), lambda builder, a, i: builder.gep(a, [i]))
    define(operator.getitem, vector, (address, INDEX), load)
    define(operator.setitem, types.void, (address, INDEX, vector), store)


_define_algebra(LANES, POINTER, FLOATS)
_define_algebra(LANES_PART, PART_POINTER, SHORT_FLOATS)
define(operator.gt, MASK, (LANES, LANES), _comparison(">"))
define(operator.lt, MASK, (LANES, LANES), _comparison("<"))
define(operator.or_, MASK, (MASK, MASK), lambda builder, a, b: builder.or_(a, b))
