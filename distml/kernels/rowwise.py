"""Vector code for pairs of scattered rows, where numba's own loops spend most time on set-up."""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from distml.kernels.jit import intrinsic
from distml.kernels.simd import CACHE_LINE, I32, I64, Emitter, emitting

_DOUBLE = ir.DoubleType()
_PREFETCHED_BYTES = 1536
_WIDTHS = (64, 16, 4, 1)


@intrinsic
def squared_distance(_: Any, left: Any, a: Any, right: Any, b: Any) -> Any:
    """Return the squared distance from `left[a]` to `right[b]` in float64, the same on any CPU."""

    def terms(op: Any, x: Any, y: Any) -> list[Any]:
        gap = op.fsub(x, y)
        return [op.fmul(gap, gap)]

    generate = emitting(lambda e, *rows: _sums_in_fixed_order(e, terms, 1, *rows)[0])
    return types.float64(left, types.int64, right, types.int64), generate


@intrinsic
def row_products(_: Any, left: Any, a: Any, right: Any, b: Any) -> Any:
    """Return `x.x`, `x.y` and `y.y` for `left[a]` and `right[b]` in float64, alike on any CPU."""
    result = types.UniTuple(types.float64, 3)

    def terms(op: Any, x: Any, y: Any) -> list[Any]:
        return [op.fmul(x, x), op.fmul(x, y), op.fmul(y, y)]

    def emit(e: Emitter, *rows: Any) -> Any:
        return e.context.make_tuple(e.op, result, _sums_in_fixed_order(e, terms, 3, *rows))

    return result(left, types.int64, right, types.int64), emitting(emit)


def _sums_in_fixed_order(
    e: Emitter, terms: Callable[..., list[Any]], count: int, left: Any, a: Any, right: Any, b: Any
) -> list[Any]:
    """Add terms in eight lanes, then the lanes, then the last columns: NumPy's order up to 128."""
    sums = [e.zeros(_DOUBLE, 8) for _ in range(count)]
    for width, start, stop in _column_runs(e, left, (8, 1)):
        with e.loop(start, stop, width) as column:
            x, y = (
                e.load(rows, (i, column), width, _DOUBLE) for rows, i in ((left, a), (right, b))
            )
            for total, term in zip(sums, terms(e.op, x, y), strict=True):
                e.add_to(total, term)
        sums = [cgutils.alloca_once_value(e.op, _total(e, e.op.load(s))) for s in sums]
    return [e.op.extract_element(e.op.load(total), I32(0)) for total in sums]


@intrinsic
def row_distance(_: Any, left: Any, a: Any, right: Any, b: Any) -> Any:
    """Return the squared distance from `left[a]` to `right[b]`, in their finer precision."""
    result = types.float32 if left.dtype == right.dtype == types.float32 else types.float64

    def emit(e: Emitter, left: Any, a: Any, right: Any, b: Any) -> Any:
        element = e.context.get_data_type(result)
        total = ir.VectorType(element, _WIDTHS[0])(None)
        for width, start, stop in _column_runs(e, left, _WIDTHS):
            sums = e.zeros(element, width)
            with e.loop(start, stop, width) as column:
                ends = (e.load(x, (i, column), width, element) for x, i in ((left, a), (right, b)))
                gap = e.op.fsub(*ends)
                e.op.store(e.multiply_add(gap, gap, e.op.load(sums)), sums)
            while total.type.count > width:
                lanes = range(total.type.count)
                halves = lanes[: len(lanes) // 2], lanes[len(lanes) // 2 :]
                total = e.op.fadd(*(e.pick(half, total) for half in halves))
            total = e.op.fadd(total, e.op.load(sums))
        return e.op.extract_element(total, I32(0))

    return result(left, types.int64, right, types.int64), emitting(emit)


@intrinsic
def add_difference(_: Any, sums: Any, points: Any, a: Any, b: Any, weight: Any) -> Any:
    """Add `weight (points[a] - points[b])` to `sums[a]`, and take it from `sums[b]`: in float32."""

    def emit(e: Emitter, sums: Any, points: Any, a: Any, b: Any, weight: Any) -> None:
        for width, start, stop in _column_runs(e, points, _WIDTHS):
            with e.loop(start, stop, width) as column:
                gap = e.op.fsub(*(e.load(points, (row, column), width) for row in (a, b)))
                term = e.op.fmul(e.spread(weight, width), gap)
                for row, apply in ((a, e.op.fadd), (b, e.op.fsub)):
                    e.store(sums, (row, column), apply(e.load(sums, (row, column), width), term))

    return types.void(sums, points, types.int64, types.int64, types.float32), emitting(emit)


@intrinsic
def prefetch_row(_: Any, array: Any, row: Any) -> Any:
    """Start loading a row into the cache. The CPU follows a long one by itself."""

    def emit(e: Emitter, array: Any, row: Any) -> None:
        start = e.op.bitcast(e.address(array, (row, 0)), cgutils.voidptr_t)
        n_bytes, most = e.op.extract_value(array.structure.strides, 0), I64(_PREFETCHED_BYTES)
        n_bytes = e.op.select(e.op.icmp_signed(">", n_bytes, most), most, n_bytes)
        with e.loop(I64(0), n_bytes, CACHE_LINE) as offset:
            prefetch(e, e.op.gep(start, [offset]))

    return types.void(array, types.int64), emitting(emit)


def prefetch(e: Emitter, address: Any) -> None:
    """Start loading a cache line. An address past the end of an array does no harm."""
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
    function = cgutils.get_or_insert_function(e.op.module, kind, "llvm.prefetch.p0")
    e.op.call(function, [e.op.bitcast(address, cgutils.voidptr_t), I32(0), I32(3), I32(1)])


def _column_runs(e: Emitter, array: Any, widths: tuple[int, ...]) -> Iterator[tuple[int, Any, Any]]:
    """Yield (width, start, stop): each width takes all the whole vectors that the last one left."""
    start = I64(0)
    for width in widths:
        stop = e.op.and_(e.size(array, 1), I64(-width))
        yield width, start, stop
        start = stop


def _total(e: Emitter, vector: Any) -> Any:
    """Add neighbouring lanes until one is left."""
    while vector.type.count > 1:
        vector = e.op.fadd(*e.even_and_odd(vector))
    return vector
