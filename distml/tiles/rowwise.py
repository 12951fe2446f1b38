"""Vector code for pairs of scattered rows, where numba's own loops spend most time on set-up."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from distml.jit import intrinsic
from distml.tiles.simd import splat, unpack

_I32, _I64, _FLOAT = ir.IntType(32), ir.IntType(64), ir.FloatType()
_CACHE_LINE = 64
_WIDTHS = (16, 4, 1)


@intrinsic
def row_distance(_: Any, points: Any, a: Any, b: Any) -> Any:
    """Return the squared distance between two rows of a float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        points, a, b = unpack(context, builder, signature, values)
        zeros = {width: ir.Constant(ir.VectorType(_FLOAT, width), None) for width in _WIDTHS}
        sums = {width: cgutils.alloca_once_value(builder, zeros[width]) for width in _WIDTHS}

        def step(column: Any, width: int) -> None:
            gap = _gap(builder, points, a, b, column, width)
            builder.store(
                builder.fadd(builder.load(sums[width]), builder.fmul(gap, gap)), sums[width]
            )

        _over_columns(builder, points, step)
        lanes = [_sum_lanes(builder, builder.load(sums[width]), width) for width in _WIDTHS]
        return builder.fadd(lanes[0], builder.fadd(*lanes[1:]))

    return types.float32(points, types.int64, types.int64), generate


@intrinsic
def add_spring(_: Any, forces: Any, points: Any, a: Any, b: Any, stiffness: Any) -> Any:
    """Add `stiffness (points[a] - points[b])` to `forces[a]`, and take it from `forces[b]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        forces, points, a, b, stiffness = unpack(context, builder, signature, values)

        def step(column: Any, width: int) -> None:
            weight = splat(builder, stiffness, width)
            force = builder.fmul(weight, _gap(builder, points, a, b, column, width))
            for row, apply in ((a, builder.fadd), (b, builder.fsub)):
                address = _address(builder, forces, row, column, width)
                builder.store(apply(builder.load(address, align=4), force), address, align=4)

        _over_columns(builder, points, step)

    return types.void(forces, points, types.int64, types.int64, types.float32), generate


@intrinsic
def prefetch_row(_: Any, array: Any, row: Any) -> Any:
    """Start loading a row into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array, row = unpack(context, builder, signature, values)
        n_bytes = builder.extract_value(array.strides, 0)
        start = cgutils.pointer_add(
            builder, array.data, builder.mul(row, n_bytes), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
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
    return builder.bitcast(
        builder.gep(array.data, [offset]), ir.VectorType(_FLOAT, width).as_pointer()
    )


def _gap(builder: Any, points: Any, a: Any, b: Any, column: Any, width: int) -> Any:
    addresses = (_address(builder, points, row, column, width) for row in (a, b))
    return builder.fsub(*(builder.load(address, align=4) for address in addresses))


def _sum_lanes(builder: Any, vector: Any, width: int) -> Any:
    while width > 1:
        width //= 2
        halves = (
            ir.Constant(ir.VectorType(_I32, width), list(range(i, i + width))) for i in (0, width)
        )
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, half) for half in halves))
    return builder.extract_element(vector, _I32(0))
