"""A vector of floats as a Numba type, so that a kernel reads as scalar code and runs as SIMD.

Numba's own vectoriser needs long loops. A tree walk has none, so it instead follows the same path
for `WIDTH` problems at once. LLVM splits each operation to suit the processor.

Everything here but `zeros` exists only inside kernels.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.types.containers import UniTuple

from bayesavg.core.arrays import Floats
from bayesavg.core.lane_types import (
    ARRAY,
    DOUBLE,
    FLOAT,
    FLOATS,
    INDEX,
    INDICES,
    INT,
    LANES,
    LANES_PART,
    LONG,
    LONGS,
    MASK,
    PART_POINTER,
    POINTER,
    SHORT_FLOATS,
    arithmetic,
    define,
    primitive,
    repeat,
    shuffle,
)
from bayesavg.core.lane_types import PART as PART
from bayesavg.core.lane_types import WIDTH as WIDTH

Lanes = Any
"""`WIDTH` floats. They support + - * /, also with a scalar; a comparison gives a mask."""
Pointer = Any
"""The address of consecutive `Lanes`. It supports indexing, and adding an offset."""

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


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _load(builder: Any, address: Any, index: Any) -> Any:
    return builder.load(builder.gep(address, [index]), align=8)


def _align_stack(builder: Any) -> None:
    """Without one aligned local, vectors that spill from the registers straddle cache lines."""
    byte, volatile = ir.IntType(8), ir.IntType(1)(1)
    slot = cgutils.alloca_once(builder, byte)
    slot.align = 64
    memset = builder.module.declare_intrinsic("llvm.memset", (slot.type, LONG))
    builder.call(memset, [slot, byte(0), LONG(1), volatile])


@primitive(POINTER, ARRAY)
def pointer(builder: Any, data: Any) -> Any:
    """The start of a C-ordered float array whose last axis has length `WIDTH`."""
    _align_stack(builder)
    return builder.bitcast(data, FLOATS.as_pointer())


@primitive(PART_POINTER, POINTER, INDEX)
def part(builder: Any, start: Any, number: Any) -> Any:
    """The same vectors, but only `PART` lanes of each. They support arithmetic and `maximum`."""
    first = builder.gep(builder.bitcast(start, SHORT_FLOATS.as_pointer()), [number])
    return builder.bitcast(first, start.type)


@primitive(PART_POINTER)
def registers(builder: Any) -> Any:
    """Room for 16 parts. It stays out of memory if every index into it is a constant."""
    room = cgutils.alloca_once(builder, ir.ArrayType(FLOATS, 16))
    return builder.bitcast(room, FLOATS.as_pointer())


@primitive(LANES, LANES)
def full(builder: Any, value: Any) -> Any:
    """One number in every lane."""
    return value


@primitive(LANES, MASK, LANES, LANES)
def where(builder: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(mask, chosen, otherwise)


@primitive(LANES, LANES, LANES)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return _larger(builder, a, b)


define(maximum, LANES_PART, (LANES_PART, LANES_PART), _larger)


@primitive(LANES, LANES, LANES)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@primitive(INDEX, MASK)
def bits(builder: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit. Zero means that no lane is set."""
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), LONG)


@primitive(INDEX, MASK)
def count(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.ctpop(builder.bitcast(mask, ir.IntType(WIDTH))), LONG)


@primitive(INDEX, MASK)
def first(builder: Any, mask: Any) -> Any:
    """The lowest lane that is set, or `WIDTH`."""
    lowest = builder.cttz(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(1)(0))
    return builder.zext(lowest, LONG)


def _fold(builder: Any, x: Any, combine: Any) -> Any:
    while (half := x.type.count // 2) > 0:
        low, high = (shuffle(builder, x, x, range(start, start + half)) for start in (0, half))
        x = combine(low, high)
    return builder.extract_element(x, INT(0))


@primitive(FLOAT, LANES)
def total(builder: Any, x: Any) -> Any:
    return _fold(builder, x, builder.fadd)


@primitive(FLOAT, LANES)
def largest(builder: Any, x: Any) -> Any:
    return _fold(builder, x, functools.partial(_larger, builder))


@primitive(LANES, ARRAY, INDICES)
def take(builder: Any, values: Any, index: Any) -> Any:
    """values[index] in each lane. An integer index makes it a single load."""
    if index.type == LONG:
        return repeat(builder, _load(builder, values, index))
    index, result = builder.fptosi(index, ir.VectorType(INT, WIDTH)), FLOATS(None)
    for lane in map(INT, range(WIDTH)):
        value = builder.load(builder.gep(values, [builder.extract_element(index, lane)]))
        result = builder.insert_element(result, value, lane)
    return result


def _call(builder: Any, name: str, x: Any) -> Any:
    signature = ir.FunctionType(FLOATS, [FLOATS])
    full_name = f"llvm.{name}.v{WIDTH}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), [x])


@primitive(LANES, LANES)
def floor(builder: Any, x: Any) -> Any:
    return _call(builder, "floor", x)


@primitive(LANES, LANES)
def sqrt(builder: Any, x: Any) -> Any:
    return _call(builder, "sqrt", x)


def _longs(value: int) -> Any:
    return LONGS([value] * WIDTH)


# Adding 2^52 to a small whole number leaves it in the low bits, and the reverse. Processors
# without AVX-512 have no vector conversion between floats and 64-bit integers.
_SHIFT = 2.0**_MANTISSA_BITS + _EXPONENT_BIAS


@primitive(LANES, LANES)
def exponent(builder: Any, x: Any) -> Any:
    """floor(log2(x)) of positive, normal numbers."""
    biased = builder.lshr(builder.bitcast(x, LONGS), _longs(_MANTISSA_BITS))
    shifted = builder.or_(biased, _longs((_EXPONENT_BIAS + _MANTISSA_BITS) << _MANTISSA_BITS))
    return builder.fsub(builder.bitcast(shifted, FLOATS), FLOATS([_SHIFT] * WIDTH))


@primitive(LANES, LANES)
def power_of_two(builder: Any, whole: Any) -> Any:
    """2^whole, for whole numbers from -1022 to 1023."""
    biased = builder.bitcast(builder.fadd(whole, FLOATS([_SHIFT] * WIDTH)), LONGS)
    return builder.bitcast(builder.shl(biased, _longs(_MANTISSA_BITS)), FLOATS)


PIECE_SHAPE = (6, 4)
"""What `polynomials` reads for a piece: coefficients, highest first, of four functions."""


def _in_memory(builder: Any, vector: Any) -> Any:
    """The address of a copy, from which to pick out a lane with a load and not a shuffle."""
    slot = cgutils.alloca_once_value(builder, vector)
    # An empty instruction that may touch memory stops LLVM from undoing the copy.
    builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r,~{memory}", [slot], True)
    return builder.bitcast(slot, vector.type.element.as_pointer())


def _transpose(builder: Any, rows: list[Any]) -> list[Any]:
    """The columns of many short rows. Each square is turned over, and then they are joined."""
    size = rows[0].type.count
    for step in (2**power for power in range(size.bit_length() - 1)):
        low = [i + (size - step if i & step else 0) for i in range(size)]
        rows = [
            shuffle(builder, rows[at & ~step], rows[at | step], [i + (at & step) for i in low])
            for at in range(len(rows))
        ]
    while len(rows) > size:
        both = range(2 * rows[0].type.count)
        firsts = (at for at in range(len(rows)) if not at & size)
        rows = [shuffle(builder, rows[at], rows[at + size], both) for at in firsts]
    return rows


@primitive(UniTuple(LANES, 3), ARRAY, LANES, LANES)
def polynomials(builder: Any, table: Any, piece: Any, x: Any) -> Any:
    """The first three functions of `table[piece]` at `x`, with its own piece for each lane.

    Gathers are slow, so each lane loads an odd and an even term of all four as one short vector.
    """
    pairs, functions = PIECE_SHAPE[0] // 2, PIECE_SHAPE[1]
    multiply, add = (functools.partial(arithmetic(name), builder) for name in ("fmul", "fadd"))
    rows = builder.bitcast(table, ir.VectorType(DOUBLE, 2 * functions).as_pointer())
    starts = builder.fptosi(multiply(piece, FLOATS([pairs] * WIDTH)), ir.VectorType(INT, WIDTH))
    slots = [_in_memory(builder, vector) for vector in (starts, multiply(x, x))]
    values = []
    for lane in map(INT, range(WIDTH)):
        start, square = (builder.load(builder.gep(slot, [lane])) for slot in slots)
        row, square = builder.gep(rows, [start]), repeat(builder, square, 2 * functions)
        value = _load(builder, row, INT(0))
        for pair in range(1, pairs):
            value = add(multiply(value, square), _load(builder, row, INT(pair)))
        values.append(value)
    sums = _transpose(builder, values)
    results = [add(multiply(sums[each], x), sums[functions + each]) for each in range(3)]
    return cgutils.pack_array(builder, results)
