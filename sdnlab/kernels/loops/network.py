"""Sorts eight channels at once, one to a lane, by a bitonic network: no branch looks at a value.

A key is a float32 made float64, with its row's number in the 29 spare bits of the mantissa. So a
minimum and a maximum, which every SIMD has for float64, move both. Equal values sort by row.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic
from numpy.typing import NDArray

from sdnlab.kernels.loops.jit import loop
from sdnlab.kernels.loops.lanes import COLUMNS, Lanes, Lowering, Values, address, splat

_SPARE = (1 << 29) - 1
_KEYS = Lanes(types.float64, COLUMNS)
_FLOATS, _BITS = ir.VectorType(ir.DoubleType(), COLUMNS), ir.VectorType(ir.IntType(64), COLUMNS)
_WORDS = ir.VectorType(ir.IntType(32), COLUMNS)


def _all(kind: ir.VectorType, value: float) -> ir.Constant:
    return kind([value] * COLUMNS)


def _row_bits(builder: ir.IRBuilder, bits: ir.Value, row: ir.Value) -> ir.Value:
    """Return the row's number as a key's spare bits hold it, or the reverse.

    The bits are inverted in a negative key, where a larger mantissa sorts lower.
    """
    return builder.and_(builder.xor(row, builder.ashr(bits, _all(_BITS, 63))), _all(_BITS, _SPARE))


@intrinsic
def to_keys(typing: Context, values: Lanes, row: types.Integer) -> Lowering:
    """Make sort keys of a row's values.

    Every key is a normal number, whatever the value: ±∞ become ±2⁹⁰⁰, and NaN 2⁹⁰⁰.
    """

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        t = builder.fpext(args[0], _FLOATS)
        for test, limit in (("<", 2.0**900), (">", -(2.0**900))):
            bound = _all(_FLOATS, limit)
            t = builder.select(builder.fcmp_ordered(test, t, bound), t, bound)
        is_zero = builder.fcmp_ordered("==", t, _all(_FLOATS, 0.0))
        bits = builder.bitcast(builder.select(is_zero, _all(_FLOATS, 2.0**-300), t), _BITS)
        rows = _row_bits(builder, bits, splat(builder, args[1], COLUMNS))
        return builder.bitcast(builder.or_(bits, rows), _FLOATS)

    return _KEYS(values, types.int64), build


@intrinsic
def values_of(typing: Context, keys: Lanes) -> Lowering:
    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        bits = builder.bitcast(args[0], _BITS)
        return builder.bitcast(builder.and_(bits, _all(_BITS, ~_SPARE)), _FLOATS)

    return _KEYS(_KEYS), build


@intrinsic
def places_of(typing: Context, keys: Lanes) -> Lowering:
    """Return where each key came from, in a flat array `[rows, COLUMNS]`."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        bits = builder.bitcast(args[0], _BITS)
        rows = builder.trunc(_row_bits(builder, bits, bits), _WORDS)
        return builder.add(builder.mul(rows, _all(_WORDS, COLUMNS)), _WORDS(list(range(COLUMNS))))

    return Lanes(types.int32, COLUMNS)(_KEYS), build


@intrinsic
def before(
    typing: Context, places: Lanes, row: types.Integer, this: Lanes, other: Lanes
) -> Lowering:
    """Select `this` in the lanes whose place is before that row, and `other` in the rest."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        limit = splat(builder, builder.mul(args[1], args[1].type(COLUMNS)), COLUMNS)
        return builder.select(builder.icmp_unsigned("<", args[0], limit), *args[2:])

    return this(places, types.int32, this, other), build


def _exchanger(comparisons: Sequence[tuple[int, int]]) -> Any:
    """Build an intrinsic that orders pairs of rows `step` apart, half from each of two starts."""
    half = (1 + max(map(max, comparisons))) // 2

    @intrinsic
    def exchange(
        typing: Context,
        keys: types.Array,
        low: types.Integer,
        high: types.Integer,
        step: types.Integer,
    ) -> Lowering:
        def build(
            context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
        ) -> None:
            array, *starts, stride = args
            whole = stride.type
            rows = [
                builder.add(s, builder.mul(stride, whole(k))) for s in starts for k in range(half)
            ]
            offsets = [builder.mul(row, whole(COLUMNS)) for row in rows]
            places = [address(context, builder, keys, array, at, _FLOATS) for at in offsets]
            held = [builder.load(place, align=8, typ=_FLOATS) for place in places]
            for i, j in comparisons:
                a, b = held[i], held[j]
                held[i] = builder.select(builder.fcmp_ordered("<", a, b), a, b)
                held[j] = builder.select(builder.fcmp_ordered(">", a, b), a, b)
            for place, value in zip(places, held, strict=True):
                builder.store(value, place, align=8)

        return types.void(keys, types.intp, types.intp, types.intp), build

    return exchange


def _stages(rows: int, *masks: int) -> list[tuple[int, int]]:
    """List the comparisons of stages in which rows meet whose numbers differ by that mask."""
    return [(i, i ^ mask) for mask in masks for i in range(rows) if i < i ^ mask]


_sort16 = _exchanger(_stages(16, 1, 3, 1, 7, 2, 1, 15, 4, 2, 1))
_fold2, _fold4 = _exchanger(_stages(2, 1)), _exchanger(_stages(4, 3, 1))
_fold8, _halve8 = _exchanger(_stages(8, 7, 2, 1)), _exchanger(_stages(8, 4, 2, 1))


@njit(inline="always")
def _merge(keys: NDArray, start: int, level: int, rows: int) -> None:
    """Merge two sorted runs into one of 2^level rows, three stages a pass and depth first."""
    size, rest = 1 << level, (level - 1) // 3 * 3
    step, half = 1 << rest, size // 2
    for k in range(step):  # the first stage meets the upper run backwards
        low, high = start + k, start + half + step - 1 - k
        if level - rest == 3:
            _fold8(keys, low, high, step)
        elif level - rest == 2:
            _fold4(keys, low, high, step)
        elif high < rows:
            _fold2(keys, low, high, step)
    for first in range(start, min(start + size, rows), 8):
        span = 8
        while span < step and not first & (8 * span - 1):
            span *= 8
        while span > 8:
            span //= 8
            for low in range(first, first + span):
                _halve8(keys, low, low + 4 * span, span)
        _halve8(keys, first, first + 4, 1)


@loop("f8[:, ::1], i8")
def sort_columns(keys: NDArray, rows: int) -> None:
    """Sort the first `rows` of `keys`, whose length is a power of two from 16 up.

    The other rows must hold ∞.
    """
    for first in range(0, rows, 16):
        _sort16(keys, first, first + 8, 1)
        end, level = first + 16, 5
        while 1 << (level - 1) < rows and (end >= rows or not end & ((1 << level) - 1)):
            start = first >> level << level
            if start + (1 << (level - 1)) < rows:
                _merge(keys, start, level, rows)
            level += 1
