"""A vector of floats as a Numba type, so that a kernel reads as scalar code and runs as SIMD.

Numba's own vectoriser needs long loops. A tree walk has none, so it instead follows the same path
for `WIDTH` problems at once. LLVM splits each operation to suit the processor.

Everything here but `zeros` exists only inside kernels.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import UniTuple
from numba.extending import lower_builtin, models, register_model, type_callable

from bayesavg.core.arrays import Floats

WIDTH = 32

Lanes = Any
"""`WIDTH` floats. They support + - * /, also with a scalar; a comparison gives a mask."""
Pointer = Any
"""The address of consecutive `Lanes`. It supports indexing, and adding an offset."""

_DOUBLE, _LONG, _INT = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_FLOATS, _LONGS = ir.VectorType(_DOUBLE, WIDTH), ir.VectorType(_LONG, WIDTH)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023


def zeros(rows: int, length: int = WIDTH, start: Floats | None = None) -> Floats:
    """Aligned rows, padded to whole lane vectors. They begin with the rows of `start`."""
    length = -(-length // WIDTH) * WIDTH
    memory = np.zeros(rows * length + 8)
    first = -memory.ctypes.data % 64 // 8
    array = memory[first : first + rows * length].reshape(rows, length)
    if start is not None:
        array[: len(start)] = start
    return array


def _new_type(name: str, representation: Any) -> Any:
    def initialise(self: Any, manager: Any, front: Any) -> None:
        models.PrimitiveModel.__init__(self, manager, front, representation)

    # A module-level name lets Numba's cache pickle the type.
    kind = globals()[name] = type(name, (types.Type,), {"__module__": __name__})
    register_model(kind)(type(f"{name}Model", (models.PrimitiveModel,), {"__init__": initialise}))
    return kind(name)


_lanes = _new_type("LanesType", _FLOATS)
_mask = _new_type("MaskType", ir.VectorType(ir.IntType(1), WIDTH))
_pointer = _new_type("PointerType", _FLOATS.as_pointer())
_float, _index, _array = types.float64, types.int64, types.Array


def _repeat(builder: Any, scalar: Any, width: int = WIDTH) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, width)(None), scalar, _INT(0))
    return _shuffle(builder, single, single, [0] * width)


def _shuffle(builder: Any, low: Any, high: Any, order: Any) -> Any:
    return builder.shuffle_vector(low, high, ir.VectorType(_INT, len(order))(list(order)))


def _define(function: Any, result: Any, parameters: tuple[Any, ...], emit: Any) -> None:
    """Teach Numba one signature. Scalars stand for lanes, except as an operator's only operands."""
    accepted: dict[Any, list[Any]] = {
        _lanes: [type(_lanes), types.Number],
        _index: [types.Integer],
        _array: [_array],
    }
    choices = itertools.product(*(accepted.get(each, [type(each)]) for each in parameters))
    is_operator = function.__module__ == "_operator"
    signatures = [kinds for kinds in choices if not (is_operator and set(kinds) == {types.Number})]

    def typer(*given: Any) -> Any:
        return result if any(all(map(isinstance, given, kinds)) for kinds in signatures) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def convert(value: Any, given: Any, wanted: Any) -> Any:
            if wanted is _array:
                return context.make_array(given)(context, builder, value).data
            if wanted is _lanes and given != _lanes:
                return _repeat(builder, context.cast(builder, value, given, _float))
            return context.cast(builder, value, given, wanted)

        value = emit(builder, *map(convert, values, signature.args, parameters))
        return context.get_dummy_value() if result is types.void else value

    # Numba reads a typer's parameter list, and rejects *args.
    typers = [lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c)]
    type_callable(function)(lambda _: typers[len(parameters) - 1])
    for kinds in signatures:
        lower_builtin(function, *kinds)(lower)


def _primitive(result: Any, *parameters: Any) -> Callable[[Any], Callable[..., Any]]:
    """Turn a function that emits LLVM instructions into one that kernels can call."""

    def decorate(emit: Any) -> Callable[..., Any]:
        def function(*_: Any) -> NoReturn:
            raise TypeError(f"{emit.__name__} exists only inside a compiled kernel.")

        function.__name__ = function.__qualname__ = emit.__name__
        _define(function, result, parameters, emit)
        return function

    return decorate


def _arithmetic(instruction: str) -> Any:
    # "contract" allows fused multiply-add and, unlike fastmath, leaves infinities alone.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Any:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _load(builder: Any, address: Any, index: Any) -> Any:
    return builder.load(builder.gep(address, [index]), align=8)


def _store(builder: Any, address: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.gep(address, [index]), align=8)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_operator, _lanes, (_lanes, _lanes), _arithmetic(_instruction))
_define(operator.gt, _mask, (_lanes, _lanes), _comparison(">"))
_define(operator.lt, _mask, (_lanes, _lanes), _comparison("<"))
_define(operator.neg, _lanes, (_lanes,), lambda builder, a: builder.fneg(a))
_define(operator.or_, _mask, (_mask, _mask), lambda builder, a, b: builder.or_(a, b))
_define(operator.add, _pointer, (_pointer, _index), lambda builder, a, i: builder.gep(a, [i]))
_define(operator.getitem, _lanes, (_pointer, _index), _load)
_define(operator.setitem, types.void, (_pointer, _index, _lanes), _store)


@_primitive(_pointer, _array)
def pointer(builder: Any, data: Any) -> Any:
    """The start of a C-ordered float array whose last axis has length `WIDTH`."""
    return builder.bitcast(data, _FLOATS.as_pointer())


@_primitive(_lanes, _lanes)
def full(builder: Any, value: Any) -> Any:
    """One number in every lane."""
    return value


@_primitive(_lanes, _mask, _lanes, _lanes)
def where(builder: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(mask, chosen, otherwise)


@_primitive(_lanes, _lanes, _lanes)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_primitive(_lanes, _lanes, _lanes)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_primitive(_index, _mask)
def bits(builder: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit. Zero means that no lane is set."""
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), _LONG)


@_primitive(_index, _mask)
def count(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.ctpop(builder.bitcast(mask, ir.IntType(WIDTH))), _LONG)


@_primitive(_index, _mask)
def first(builder: Any, mask: Any) -> Any:
    """The lowest lane that is set, or `WIDTH`."""
    lowest = builder.cttz(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(1)(0))
    return builder.zext(lowest, _LONG)


def _fold(builder: Any, x: Any, combine: Any) -> Any:
    while (half := x.type.count // 2) > 0:
        low, high = (_shuffle(builder, x, x, range(start, start + half)) for start in (0, half))
        x = combine(low, high)
    return builder.extract_element(x, _INT(0))


@_primitive(_float, _lanes)
def total(builder: Any, x: Any) -> Any:
    return _fold(builder, x, builder.fadd)


@_primitive(_float, _lanes)
def largest(builder: Any, x: Any) -> Any:
    return _fold(builder, x, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_primitive(_lanes, _array, _lanes)
def take(builder: Any, values: Any, index: Any) -> Any:
    """values[index] in each lane. With one index for all lanes, LLVM makes it a single load."""
    index, result = builder.fptosi(index, ir.VectorType(_INT, WIDTH)), _FLOATS(None)
    for lane in map(_INT, range(WIDTH)):
        value = builder.load(builder.gep(values, [builder.extract_element(index, lane)]))
        result = builder.insert_element(result, value, lane)
    return result


def _call(builder: Any, name: str, x: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    full_name = f"llvm.{name}.v{WIDTH}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), [x])


@_primitive(_lanes, _lanes)
def floor(builder: Any, x: Any) -> Any:
    return _call(builder, "floor", x)


@_primitive(_lanes, _lanes)
def sqrt(builder: Any, x: Any) -> Any:
    return _call(builder, "sqrt", x)


def _longs(value: int) -> Any:
    return _LONGS([value] * WIDTH)


# Adding 2^52 to a small whole number leaves it in the low bits, and the reverse. Processors
# without AVX-512 have no vector conversion between floats and 64-bit integers.
_SHIFT = 2.0**_MANTISSA_BITS + _EXPONENT_BIAS


@_primitive(_lanes, _lanes)
def exponent(builder: Any, x: Any) -> Any:
    """floor(log2(x)) of positive, normal numbers."""
    biased = builder.lshr(builder.bitcast(x, _LONGS), _longs(_MANTISSA_BITS))
    shifted = builder.or_(biased, _longs((_EXPONENT_BIAS + _MANTISSA_BITS) << _MANTISSA_BITS))
    return builder.fsub(builder.bitcast(shifted, _FLOATS), _FLOATS([_SHIFT] * WIDTH))


@_primitive(_lanes, _lanes)
def power_of_two(builder: Any, whole: Any) -> Any:
    """2^whole, for whole numbers from -1022 to 1023."""
    biased = builder.bitcast(builder.fadd(whole, _FLOATS([_SHIFT] * WIDTH)), _LONGS)
    return builder.bitcast(builder.shl(biased, _longs(_MANTISSA_BITS)), _FLOATS)


PIECE_SHAPE = (6, 4)
"""What `polynomials` reads for a piece: coefficients, highest first, of four functions."""


@_primitive(UniTuple(_lanes, 3), _array, _lanes, _lanes)
def polynomials(builder: Any, table: Any, piece: Any, x: Any) -> Any:
    """The first three functions of `table[piece]` at `x`, with its own piece for each lane.

    Gathers are slow, so each lane loads its four functions as one short vector.
    """
    terms, functions = PIECE_SHAPE
    rows = builder.bitcast(table, ir.VectorType(_DOUBLE, functions).as_pointer())
    starts = builder.fptosi(piece, ir.VectorType(_INT, WIDTH))
    starts = builder.mul(starts, starts.type([terms] * WIDTH))
    # Through memory, picking out one lane is a load and not a shuffle.
    slots = [cgutils.alloca_once_value(builder, vector) for vector in (starts, x)]
    starts, x = (builder.bitcast(slot, slot.type.pointee.element.as_pointer()) for slot in slots)
    values = []
    for lane in range(WIDTH):
        start, point = (builder.load(builder.gep(slot, [_INT(lane)])) for slot in (starts, x))
        row, point = builder.gep(rows, [start]), _repeat(builder, point, functions)
        value = _load(builder, row, _INT(0))
        for term in range(1, terms):
            product = _arithmetic("fmul")(builder, value, point)
            value = _arithmetic("fadd")(builder, product, _load(builder, row, _INT(term)))
        values.append(value)
    while len(values) > 1:
        both = range(2 * values[0].type.count)
        pairs = zip(values[::2], values[1::2], strict=True)
        values = [_shuffle(builder, low, high, both) for low, high in pairs]
    picks = (range(start, functions * WIDTH, functions) for start in range(3))
    return cgutils.pack_array(
        builder, [_shuffle(builder, values[0], values[0], pick) for pick in picks]
    )
