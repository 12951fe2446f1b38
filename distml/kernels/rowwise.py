"""Vector code for pairs of scattered rows, where numba's own loops spend most time on set-up."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from distml.kernels.jit import intrinsic
from distml.kernels.simd import lanes, splat, unpack

_I32, _I64, _FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType()
_CACHE_LINE, _PREFETCHED_BYTES = 64, 768
_WIDTHS = (64, 16, 4, 1)


@intrinsic
def row_distance(_: Any, left: Any, a: Any, right: Any, b: Any) -> Any:
    """Return the squared distance from `left[a]` to `right[b]`, in their finer precision."""
    result = types.float32 if left.dtype == right.dtype == types.float32 else types.float64

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, a, right, b = unpack(context, builder, signature, values)
        scalar = context.get_data_type(result)
        zeros = {width: ir.Constant(ir.VectorType(scalar, width), None) for width in _WIDTHS}
        sums = {width: cgutils.alloca_once_value(builder, zeros[width]) for width in _WIDTHS}

        def step(column: Any, width: int) -> None:
            gap = _gap(builder, (left, a), (right, b), column, zeros[width].type)
            square = builder.fmul(gap, gap, flags=["contract"])
            total = builder.fadd(builder.load(sums[width]), square, flags=["contract"])
            builder.store(total, sums[width])

        _over_columns(builder, left, step)
        total = builder.load(sums[_WIDTHS[0]])
        for width in _WIDTHS[1:]:
            total = builder.fadd(_folded(builder, total, width), builder.load(sums[width]))
        return builder.extract_element(total, _I32(0))

    return result(left, types.int64, right, types.int64), generate


@intrinsic
def add_spring(_: Any, forces: Any, points: Any, a: Any, b: Any, stiffness: Any) -> Any:
    """Add `stiffness (points[a] - points[b])` to `forces[a]`, and take it from `forces[b]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        forces, points, a, b, stiffness = unpack(context, builder, signature, values)

        def step(column: Any, width: int) -> None:
            gap = _gap(builder, (points, a), (points, b), column, ir.VectorType(_FLOAT, width))
            force = builder.fmul(splat(builder, stiffness, width), gap)
            for row, apply in ((a, builder.fadd), (b, builder.fsub)):
                address = _address(builder, forces, row, column, width)
                builder.store(apply(builder.load(address, align=4), force), address, align=4)

        _over_columns(builder, points, step)

    return types.void(forces, points, types.int64, types.int64, types.float32), generate


@intrinsic
def prefetch_row(_: Any, array: Any, row: Any) -> Any:
    """Start loading a row into the cache. The CPU follows a long one by itself."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array, row = unpack(context, builder, signature, values)
        n_bytes = builder.extract_value(array.strides, 0)
        start = cgutils.pointer_add(
            builder, array.data, builder.mul(row, n_bytes), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        is_long = builder.icmp_signed(">", n_bytes, _I64(_PREFETCHED_BYTES))
        n_bytes = builder.select(is_long, _I64(_PREFETCHED_BYTES), n_bytes)
        with cgutils.for_range_slice(builder, _I64(0), n_bytes, _I64(_CACHE_LINE)) as (offset, _):
            builder.call(prefetch, [builder.gep(start, [offset]), _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.int64), generate


def _over_columns(builder: Any, array: Any, step: Callable[[Any, int], None]) -> None:
    n_columns, start = builder.extract_value(array.shape, 1), _I64(0)
    for width in _WIDTHS:
        stop = builder.and_(n_columns, _I64(-width))
        with cgutils.for_range_slice(builder, start, stop, _I64(width)) as (column, _):
            step(column, width)
        start = stop


def _address(builder: Any, array: Any, row: Any, column: Any, width: int) -> Any:
    offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), column)
    vector = ir.VectorType(array.data.type.pointee, width)
    return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())


def _gap(builder: Any, left: Any, right: Any, column: Any, vector: Any) -> Any:
    """Subtract some columns of two rows, each given as (array, row)."""
    addresses = (
        _address(builder, array, row, column, vector.count) for array, row in (left, right)
    )
    ends = (builder.load(address, align=4) for address in addresses)
    return builder.fsub(*(e if e.type == vector else builder.fpext(e, vector) for e in ends))


def _folded(builder: Any, vector: Any, width: int) -> Any:
    """Add a vector's halves until it has `width` lanes."""
    while vector.type.count > width:
        half = vector.type.count // 2
        halves = (
            builder.shuffle_vector(vector, vector, lanes(range(i, i + half))) for i in (0, half)
        )
        vector = builder.fadd(*halves)
    return vector
