"""A numba type for several numbers held in vector registers, on whatever SIMD the processor has.

Numba vectorises a loop over channels by itself, but then keeps the running sum in memory and
checks for overlap at every pair. With these few operations the local kernel is twice as fast.
The width of the processor's registers changes no result.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32
"""A vector has this many lanes, unless a call names another number."""

COLUMNS = 8
"""This many channels are sorted and swept together, one to a lane."""


class Lanes(types.Type):
    def __init__(self, element: Any, width: int):
        self.element, self.width = element, width
        super().__init__(f"{width} lanes of {element}")


@register_model(Lanes)
def _model(manager: Any, kind: Lanes) -> Any:
    vector = ir.VectorType(manager.lookup(kind.element).get_value_type(), kind.width)
    return models.PrimitiveModel(manager, kind, vector)


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, target: Any) -> Any:
    """Return a pointer of type `target` to `array.flat[offset]`, in a contiguous array."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), target.as_pointer())


def splat(builder: Any, value: Any, width: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, width), None)
    first = builder.insert_element(blank, value, cgutils.int32_t(0))
    everywhere = ir.Constant(ir.VectorType(cgutils.int32_t, width), None)
    return builder.shuffle_vector(first, blank, everywhere)


@intrinsic(prefer_literal=True)
def _load(typing: Any, array: Any, offset: Any, width: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        place = address(context, builder, array, args[0], args[1], vector)
        return builder.load(place, align=4, typ=vector)

    return Lanes(array.dtype, width.literal_value)(array, types.intp, width), build


@intrinsic(prefer_literal=True)
def _fill(typing: Any, value: Any, width: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return splat(builder, args[0], width.literal_value)

    return Lanes(types.float32, width.literal_value)(types.float32, width), build


@njit(inline="always")
def load(array: Any, offset: Any, width: int = WIDTH) -> Any:
    """Load `array.flat[offset : offset + width]` from a contiguous array, unchecked."""
    return _load(array, offset, width)


@njit(inline="always")
def fill(value: Any, width: int = WIDTH) -> Any:
    """Put the same number in every lane, as float32."""
    return _fill(value, width)


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = address(context, builder, array, args[0], args[1], args[2].type)
        builder.store(args[2], place, align=4)

    return (types.void(array, types.intp, value), build) if array.dtype == value.element else None


@intrinsic
def pick(typing: Any, array: Any, places: Any, offset: Any) -> Any:
    """Load `array.flat[places[offset : offset + COLUMNS]]` singly, as gathers are often slow."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(context.get_value_type(signature.return_type), None)
        for lane, place in _places(context, builder, signature, args):
            value = builder.load(place, typ=result.type.element)
            result = builder.insert_element(result, value, lane)
        return result

    return Lanes(array.dtype, COLUMNS)(array, places, types.intp), build


@intrinsic
def put(typing: Any, array: Any, places: Any, offset: Any, value: Any) -> Any:
    """Store the lanes at the places from which `pick` loads them."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for lane, place in _places(context, builder, signature, args):
            builder.store(builder.extract_element(args[3], lane), place)

    return types.void(array, places, types.intp, value), build


def _places(context: Any, builder: Any, signature: Any, args: Any) -> Iterator[tuple[Any, Any]]:
    (array, places), word, offset = signature.args[:2], cgutils.int32_t, args[2]
    element = context.get_value_type(array.dtype)
    for lane in range(COLUMNS):
        at = address(
            context, builder, places, args[1], builder.add(offset, offset.type(lane)), word
        )
        place = builder.zext(builder.load(at, typ=word), offset.type)
        yield word(lane), address(context, builder, array, args[0], place, element)


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start fetching `array.flat[offset]` into the cache."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word, pointer = cgutils.int32_t, cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        place = address(context, builder, array, args[0], args[1], cgutils.int8_t)
        builder.call(function, [place, word(0), word(3), word(1)])

    return types.void(array, types.intp), build


@intrinsic
def relu(typing: Any, value: Any) -> Any:
    """Return max(value, 0) in each lane, and pass NaN on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = ir.Constant(args[0].type, None)
        return builder.select(builder.fcmp_ordered(">", zero, args[0]), zero, args[0])

    return value(value), build


@intrinsic
def if_above(typing: Any, value: Any, limit: Any, this: Any, other: Any) -> Any:
    """Select `other` where `value` ≤ `limit`, and `this` elsewhere."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_unordered(">", *args[:2]), *args[2:])

    return this(value, value, this, this), build


@intrinsic
def positives(typing: Any, value: Any) -> Any:
    """Return a bit for each lane that is above zero, starting from the lowest bit."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above = builder.fcmp_ordered(">", args[0], ir.Constant(args[0].type, None))
        return builder.zext(builder.bitcast(above, ir.IntType(value.width)), ir.IntType(64))

    return types.int64(value), build


@intrinsic
def across(typing: Any, value: Any) -> Any:
    """Sum a power of two of lanes by halves, in the same order on every processor."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total, width = args[0], value.width
        while width := width // 2:
            picks = ir.VectorType(cgutils.int32_t, width)
            halves = (picks(list(range(first, first + width))) for first in (0, width))
            total = builder.fadd(*(builder.shuffle_vector(total, total, h) for h in halves))
        return builder.extract_element(total, cgutils.int32_t(0))

    return value.element(value), build


@intrinsic
def widen(typing: Any, value: Any) -> Any:
    """Convert float32 lanes to float64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fpext(args[0], context.get_value_type(signature.return_type))

    return Lanes(types.float64, value.width)(value), build


@intrinsic
def narrow(typing: Any, value: Any) -> Any:
    """Convert float64 lanes to float32."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fptrunc(args[0], context.get_value_type(signature.return_type))

    return Lanes(types.float32, value.width)(value), build


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(
        lambda typing: lambda a, b: a if isinstance(a, Lanes) and a == b else None
    )

    @lower_builtin(operation, Lanes, Lanes)
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
