"""A few vector registers as one numba value, so that a kernel can keep its sums out of memory.

The vectors are LLVM's generic ones, which it maps to whatever the CPU has. Lanes never mix, so
their number does not change a result.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from distml.kernels.jit import intrinsic
from distml.kernels.simd import WIDE_VECTORS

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
def lane_count(typing: Any, array: Any) -> Any:
    """Count the elements of an array that one value holds."""
    count = Lanes(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Read `array[row, column:column + lane_count(array)]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=1)

    return Lanes(array.dtype)(array, types.intp, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Write `array[row, column:column + lane_count(array)]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, array, *values[:3]), align=1)

    return types.void(array, types.intp, types.intp, Lanes(array.dtype)), generate


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """Put one number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        blank = context.get_value_type(signature.return_type)(None)
        first = builder.insert_element(blank, values[0], cgutils.int32_t(0))
        lane_zero = ir.VectorType(cgutils.int32_t, blank.type.count)(None)
        return builder.shuffle_vector(first, blank, lane_zero)

    return Lanes(number)(number), generate


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend`, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(values[0], values[1], flags=["contract"])
        return builder.fadd(product, values[2], flags=["contract"])

    return left(left, left, left), generate


@intrinsic
def below(typing: Any, left: Any, right: Any) -> Any:
    """Return a number whose bit i says that lane i of `left` is less than that of `right`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *values), ir.IntType(left.count))
        return builder.zext(bits, ir.IntType(64))

    return types.uint64(left, left), generate


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    structure = context.make_array(kind)(context, builder, array)
    item = cgutils.get_item_pointer(context, builder, kind, structure, [row, column])
    return builder.bitcast(item, context.get_value_type(Lanes(kind.dtype)).as_pointer())
