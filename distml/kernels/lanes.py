"""A few vector registers as one numba value, so that a kernel can keep its sums out of memory.

Lanes never mix, so their number does not change a result.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from distml.kernels.jit import intrinsic
from distml.kernels.simd import I64, WIDE_VECTORS, Emitter, emitting

# Three sums and an operand, each of this size, must fit in the registers together.
_BYTES = 256 if WIDE_VECTORS else 64


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * _BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


@intrinsic
def lane_count(_: Any, array: Any) -> Any:
    """Count the elements of an array that one value holds."""
    count = Lanes(array.dtype).count
    return types.intp(array), lambda *_: I64(count)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Read `array[row, column:column + lane_count(array)]`."""
    lanes = Lanes(array.dtype)
    generate = emitting(lambda e, array, *index: e.load(array, index, lanes.count))
    return lanes(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Write `array[row, column:column + lane_count(array)]`."""
    generate = emitting(lambda e, array, row, column, lanes: e.store(array, (row, column), lanes))
    return types.void(array, types.intp, types.intp, Lanes(array.dtype)), generate


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """Put one number in every lane."""
    lanes = Lanes(number)
    return lanes(number), emitting(lambda e, number: e.spread(number, lanes.count))


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend`, lane by lane."""
    return left(left, left, left), emitting(Emitter.multiply_add)


@intrinsic
def below(_: Any, left: Any, right: Any) -> Any:
    """Return a number whose bit i says that lane i of `left` is less than that of `right`."""
    generate = emitting(lambda e, left, right: e.bits(e.op.fcmp_ordered("<", left, right)))
    return types.uint64(left, left), generate
