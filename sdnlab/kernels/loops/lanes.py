"""A numba type for several numbers held in vector registers, on whatever SIMD the processor has.

Numba vectorises a loop over channels by itself, but then keeps the running sum in memory and
checks for overlap at every pair. With these few operations the local kernel is twice as fast.
The width of the processor's registers changes no result.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

WIDTH = 32
"""A vector has this many lanes, unless a call names another number."""

COLUMNS = 8
"""This many channels are sorted and swept together, one to a lane."""

Values = Sequence[ir.Value]
Lowering = tuple[Signature, Callable[..., ir.Value | None]]
"""An intrinsic returns its signature, and the function that builds its code."""


class Lanes(types.Type):
    def __init__(self, element: types.Type, width: int):
        self.element, self.width = element, width
        super().__init__(f"{width} lanes of {element}")


@register_model(Lanes)
def _model(manager: DataModelManager, kind: Lanes) -> models.PrimitiveModel:
    vector = ir.VectorType(manager.lookup(kind.element).get_value_type(), kind.width)
    return models.PrimitiveModel(manager, kind, vector)


def address(
    context: BaseContext,
    builder: ir.IRBuilder,
    kind: types.Array,
    array: ir.Value,
    offset: ir.Value,
    target: ir.Type,
) -> ir.Value:
    """Return a pointer of type `target` to `array.flat[offset]`, in a contiguous array."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), target.as_pointer())


def splat(builder: ir.IRBuilder, value: ir.Value, width: int) -> ir.Value:
    blank = ir.Constant(ir.VectorType(value.type, width), None)
    first = builder.insert_element(blank, value, cgutils.int32_t(0))
    everywhere = ir.Constant(ir.VectorType(cgutils.int32_t, width), None)
    return builder.shuffle_vector(first, blank, everywhere)


@intrinsic(prefer_literal=True)
def _load(
    typing: Context, array: types.Array, offset: types.Integer, width: types.IntegerLiteral
) -> Lowering:
    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        vector = context.get_value_type(signature.return_type)
        place = address(context, builder, array, args[0], args[1], vector)
        return builder.load(place, align=4, typ=vector)

    return Lanes(array.dtype, width.literal_value)(array, types.intp, width), build


@intrinsic(prefer_literal=True)
def _fill(typing: Context, value: types.Number, width: types.IntegerLiteral) -> Lowering:
    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        return splat(builder, args[0], width.literal_value)

    return Lanes(types.float32, width.literal_value)(types.float32, width), build


@njit(inline="always")
def load(array: NDArray, offset: int, width: int = WIDTH) -> Any:
    """Load `array.flat[offset : offset + width]` from a contiguous array, unchecked."""
    return _load(array, offset, width)


@njit(inline="always")
def fill(value: Any, width: int = WIDTH) -> Any:
    """Put the same number in every lane, as float32."""
    return _fill(value, width)


@intrinsic
def store(
    typing: Context, array: types.Array, offset: types.Integer, value: Lanes
) -> Lowering | None:
    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> None:
        place = address(context, builder, array, args[0], args[1], args[2].type)
        builder.store(args[2], place, align=4)

    return (types.void(array, types.intp, value), build) if array.dtype == value.element else None


@intrinsic
def pick(
    typing: Context, array: types.Array, places: types.Array, offset: types.Integer
) -> Lowering:
    """Load `array.flat[places[offset : offset + COLUMNS]]` singly, as gathers are often slow."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        result = ir.Constant(context.get_value_type(signature.return_type), None)
        for lane, place in _places(context, builder, signature, args):
            value = builder.load(place, typ=result.type.element)
            result = builder.insert_element(result, value, lane)
        return result

    return Lanes(array.dtype, COLUMNS)(array, places, types.intp), build


@intrinsic
def put(
    typing: Context, array: types.Array, places: types.Array, offset: types.Integer, value: Lanes
) -> Lowering:
    """Store the lanes at the places from which `pick` loads them."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> None:
        for lane, place in _places(context, builder, signature, args):
            builder.store(builder.extract_element(args[3], lane), place)

    return types.void(array, places, types.intp, value), build


def _places(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
) -> Iterator[tuple[ir.Value, ir.Value]]:
    (array, places), word, offset = signature.args[:2], cgutils.int32_t, args[2]
    element = context.get_value_type(array.dtype)
    for lane in range(COLUMNS):
        at = address(
            context, builder, places, args[1], builder.add(offset, offset.type(lane)), word
        )
        place = builder.zext(builder.load(at, typ=word), offset.type)
        yield word(lane), address(context, builder, array, args[0], place, element)


@intrinsic
def prefetch(typing: Context, array: types.Array, offset: types.Integer) -> Lowering:
    """Start fetching `array.flat[offset]` into the cache."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> None:
        word, pointer = cgutils.int32_t, cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        place = address(context, builder, array, args[0], args[1], cgutils.int8_t)
        builder.call(function, [place, word(0), word(3), word(1)])

    return types.void(array, types.intp), build


@intrinsic
def relu(typing: Context, value: Lanes) -> Lowering:
    """Return max(value, 0) in each lane, and pass NaN on."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        zero = ir.Constant(args[0].type, None)
        return builder.select(builder.fcmp_ordered(">", zero, args[0]), zero, args[0])

    return value(value), build


@intrinsic
def if_above(typing: Context, value: Lanes, limit: Lanes, this: Lanes, other: Lanes) -> Lowering:
    """Select `other` where `value` ≤ `limit`, and `this` elsewhere."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        return builder.select(builder.fcmp_unordered(">", *args[:2]), *args[2:])

    return this(value, value, this, this), build


@intrinsic
def positives(typing: Context, value: Lanes) -> Lowering:
    """Return a bit for each lane that is above zero, starting from the lowest bit."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        above = builder.fcmp_ordered(">", args[0], ir.Constant(args[0].type, None))
        return builder.zext(builder.bitcast(above, ir.IntType(value.width)), ir.IntType(64))

    return types.int64(value), build


@intrinsic
def across(typing: Context, value: Lanes) -> Lowering:
    """Sum a power of two of lanes by halves, in the same order on every processor."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        total, width = args[0], value.width
        while width := width // 2:
            picks = ir.VectorType(cgutils.int32_t, width)
            halves = (picks(list(range(first, first + width))) for first in (0, width))
            total = builder.fadd(*(builder.shuffle_vector(total, total, h) for h in halves))
        return builder.extract_element(total, cgutils.int32_t(0))

    return value.element(value), build


@intrinsic
def widen(typing: Context, value: Lanes) -> Lowering:
    """Convert float32 lanes to float64."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        return builder.fpext(args[0], context.get_value_type(signature.return_type))

    return Lanes(types.float64, value.width)(value), build


@intrinsic
def narrow(typing: Context, value: Lanes) -> Lowering:
    """Convert float64 lanes to float32."""

    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        return builder.fptrunc(args[0], context.get_value_type(signature.return_type))

    return Lanes(types.float32, value.width)(value), build


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(
        lambda typing: lambda a, b: a if isinstance(a, Lanes) and a == b else None
    )

    @lower_builtin(operation, Lanes, Lanes)
    def build(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
    ) -> ir.Value:
        return getattr(builder, instruction)(*args, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
