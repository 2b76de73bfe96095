"""A numba type for 32 floats held in vector registers, on whatever SIMD the processor has.

Numba vectorises a loop over channels by itself, but then keeps the running sum in memory and
checks for overlap at every pair. With these few operations the local kernel is twice as fast.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_ZERO = ir.Constant(_VECTOR, None)
_ROW, _PICKS = ir.VectorType(ir.FloatType(), 8), ir.VectorType(cgutils.int32_t, 8)


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset : offset + WIDTH]` of a contiguous array, unchecked."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4, typ=_VECTOR)

    return _LANES(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return types.void(array, types.intp, _LANES), build


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start fetching `array.flat[offset]` into the cache."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word, pointer = cgutils.int32_t, cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_address(context, builder, array, *args), pointer)
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(array, types.intp), build


@intrinsic
def fill(typing: Any, value: Any) -> Any:
    """The same number in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_ZERO, args[0], cgutils.int32_t(0))
        everywhere = ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), None)
        return builder.shuffle_vector(first, _ZERO, everywhere)

    return _LANES(types.float32), build


@intrinsic
def gate(typing: Any, test: Any, value: Any) -> Any:
    """`value`, but zero where `test` ≤ 0. So `gate(z, z)` is relu, and passes NaN on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<=", args[0], _ZERO), _ZERO, args[1])

    return _LANES(_LANES, _LANES), build


@intrinsic
def turn_tile(typing: Any, source: Any, at: Any, step: Any, target: Any, to: Any, leap: Any) -> Any:
    """Transpose the 8 × 8 tile at `source.flat[at]`, whose rows are `step` apart, in registers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row(kind: Any, place: Any, k: int) -> Any:
            array, first, stride = place
            offset = builder.add(first, builder.mul(stride, stride.type(k)))
            return builder.bitcast(
                _address(context, builder, kind, array, offset), _ROW.as_pointer()
            )

        rows = [builder.load(row(source, args[:3], k), align=4, typ=_ROW) for k in range(8)]
        for bit in (1, 2, 4):  # swap that bit of the row's number with the same of the column's
            rows = [
                builder.shuffle_vector(
                    rows[r & ~bit],
                    rows[r | bit],
                    _PICKS([(c & ~bit | r & bit) + 8 * bool(c & bit) for c in range(8)]),
                )
                for r in range(8)
            ]
        for k, value in enumerate(rows):
            builder.store(value, row(target, args[3:], k), align=4)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), build


def _define(operation: Callable[..., Any], instruction: str) -> None:
    type_callable(operation)(lambda typing: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(operation, _Lanes, _Lanes)(
        lambda context, builder, signature, args: getattr(builder, instruction)(*args)
    )


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
