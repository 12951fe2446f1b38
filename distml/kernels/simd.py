"""The inner loops that numba cannot vectorise by itself, as generic LLVM vector code.

Nothing here names a CPU's instructions: LLVM picks them, and only the width is chosen here.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numpy.typing import DTypeLike

from distml.kernels.jit import intrinsic

_OVERRIDE = vars(config)["CPU_FEATURES"]  # set where numba is told to compile for another CPU
_FEATURES = get_host_cpu_features() if _OVERRIDE is None else _OVERRIDE
WIDE_VECTORS = "+avx512bw" in _FEATURES
_LANES = 16 if WIDE_VECTORS else 8

# Six queries against two vectors of rows keep twelve sums in registers.
GROUP_QUERIES = 6
PANEL_ROWS = 2 * _LANES

LEAF_ROWS = 32

_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_SUMS = ir.VectorType(_I32, _LANES)


def zeros_on_cache_lines(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """A vector load that straddles two cache lines costs two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    padded = np.zeros(n_bytes + 64, np.uint8)
    start = -padded.ctypes.data % 64
    return padded[start : start + n_bytes].view(dtype).reshape(shape)


@intrinsic
def screen_panel(
    _: Any, queries: Any, limits: Any, group: Any, panels: Any, biases: Any, panel: Any, scores: Any
) -> Any:
    """Tell whether any score, `queries[q] . row + its bias`, is above `limits[q]` for q in `group`.

    Each int32 of `queries` (query, pair) and `panels` (panel, pair, row) is two int16
    coordinates. If so, `scores[g]` holds those of `group[g]`, and then a bit mask of which are.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        queries, limits, group, panels, biases, panel, scores = unpack(
            context, builder, signature, values
        )
        n_pairs = builder.extract_value(queries.shape, 1)
        first_row = builder.mul(panel, _I64(PANEL_ROWS))
        members = [builder.zext(query, _I64) for query in cgutils.unpack_tuple(builder, group)]
        starts = _load_panel_row(builder, biases, first_row)
        sums = [[cgutils.alloca_once_value(builder, start) for start in starts] for _ in members]

        with cgutils.for_range(builder, n_pairs) as loop:
            offset = builder.mul(loop.index, _I64(PANEL_ROWS))
            rows = _load_panel_row(
                builder, panels, builder.add(builder.mul(first_row, n_pairs), offset)
            )
            for member, slots in zip(members, sums, strict=True):
                pair = _splat(
                    builder, queries, builder.add(builder.mul(member, n_pairs), loop.index)
                )
                for half, slot in zip(rows, slots, strict=True):
                    builder.store(
                        builder.add(builder.load(slot), _dot_pairs(builder, half, pair)), slot
                    )

        totals = [[builder.load(slot) for slot in slots] for slots in sums]
        bars = [_splat(builder, limits, member) for member in members]
        best = [builder.select(builder.icmp_signed(">", *pair), *pair) for pair in totals]
        passes = [builder.icmp_signed(">", *pair) for pair in zip(best, bars, strict=True)]
        union = builder.bitcast(reduce(builder.or_, passes), ir.IntType(_LANES))
        has_hits = cgutils.is_not_null(builder, union)
        with builder.if_then(has_hits):
            for index, (halves, bar) in enumerate(zip(totals, bars, strict=True)):
                _store_scores(builder, scores, index, halves, bar)
        return has_hits

    return types.boolean(queries, limits, group, panels, biases, types.int64, scores), generate


def _store_scores(builder: Any, scores: Any, member: int, halves: list[Any], limit: Any) -> None:
    row = builder.gep(scores.data, [_I64(member * (PANEL_ROWS + 1))])
    both = builder.shuffle_vector(*halves, lanes(range(PANEL_ROWS)))
    builder.store(both, builder.bitcast(row, both.type.as_pointer()), align=4)
    above = [builder.icmp_signed(">", half, limit) for half in halves]
    bits = builder.shuffle_vector(*above, lanes(range(PANEL_ROWS)))
    mask = builder.zext(builder.bitcast(bits, ir.IntType(PANEL_ROWS)), _I32)
    builder.store(mask, builder.gep(row, [_I64(PANEL_ROWS)]))


@intrinsic
def sum_squares_by_eights(_: Any, left: Any, left_row: Any, right: Any, right_row: Any) -> Any:
    """Sum two rows' squared differences in float64, over their whole groups of eight columns.

    The order of the additions is fixed, and is NumPy's for up to 128 columns.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, left_row, right, right_row = unpack(context, builder, signature, values)
        n_columns = builder.extract_value(left.shape, 1)
        doubles = ir.VectorType(ir.DoubleType(), 8)
        slot = cgutils.alloca_once_value(builder, ir.Constant(doubles, [0.0] * 8))

        def load(array: Any, row: Any, column: Any, dtype: Any) -> Any:
            vector = ir.VectorType(context.get_data_type(dtype), 8)
            loaded = _load(builder, array, builder.add(builder.mul(row, n_columns), column), vector)
            return loaded if vector == doubles else builder.fpext(loaded, doubles)

        with cgutils.for_range(builder, builder.lshr(n_columns, _I64(3))) as loop:
            column = builder.shl(loop.index, _I64(3))
            gap = builder.fsub(
                load(left, left_row, column, signature.args[0].dtype),
                load(right, right_row, column, signature.args[2].dtype),
            )
            builder.store(builder.fadd(builder.load(slot), builder.fmul(gap, gap)), slot)

        sums = builder.load(slot)
        for width in (8, 4, 2):
            sums = builder.fadd(*_even_and_odd(builder, sums, width))
        return builder.extract_element(sums, _I32(0))

    return types.float64(left, types.int64, right, types.int64), generate


@intrinsic
def leaf_distances(_: Any, columns: Any, start: Any, point: Any, limit: Any, out: Any) -> Any:
    """Write a point's squared distances to a leaf's rows, and mask those within `limit`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        columns, start, point, limit, out = unpack(context, builder, signature, values)
        n_columns, n_rows = cgutils.unpack_tuple(builder, columns.shape)
        stored = ir.VectorType(context.get_data_type(signature.args[0].dtype), LEAF_ROWS)
        doubles = ir.VectorType(ir.DoubleType(), LEAF_ROWS)
        slot = cgutils.alloca_once_value(builder, ir.Constant(doubles, [0.0] * LEAF_ROWS))
        with cgutils.for_range(builder, n_columns) as loop:
            rows = _load(
                builder, columns, builder.add(builder.mul(loop.index, n_rows), start), stored
            )
            value = builder.load(builder.gep(point.data, [loop.index]))
            rows = rows if stored == doubles else builder.fpext(rows, doubles)
            gap = builder.fsub(rows, splat(builder, value, LEAF_ROWS))
            builder.store(builder.fadd(builder.load(slot), builder.fmul(gap, gap)), slot)
        builder.store(builder.load(slot), builder.bitcast(out.data, doubles.as_pointer()), align=8)
        within = builder.fcmp_ordered("<=", builder.load(slot), splat(builder, limit, LEAF_ROWS))
        return builder.zext(builder.bitcast(within, ir.IntType(LEAF_ROWS)), _I64)

    return types.int64(columns, types.int64, point, types.float64, out), generate


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """Return the position of the lowest bit that is set."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


def _dot_pairs(builder: Any, left: Any, right: Any) -> Any:
    """In each lane, multiply two pairs of int16 and add: one instruction on x86."""
    narrow, wide = ir.VectorType(_I16, 2 * _LANES), ir.VectorType(_I32, 2 * _LANES)
    products = builder.mul(*(builder.sext(builder.bitcast(v, narrow), wide) for v in (left, right)))
    return builder.add(*_even_and_odd(builder, products, 2 * _LANES))


def _even_and_odd(builder: Any, vector: Any, width: int) -> list[Any]:
    return [builder.shuffle_vector(vector, vector, lanes(range(i, width, 2))) for i in (0, 1)]


def _load_panel_row(builder: Any, array: Any, offset: Any) -> list[Any]:
    return [_load(builder, array, builder.add(offset, _I64(lane)), _SUMS) for lane in (0, _LANES)]


def _load(builder: Any, array: Any, offset: Any, vector: Any) -> Any:
    address = builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())
    return builder.load(address, align=4, typ=vector)


def _splat(builder: Any, array: Any, offset: Any) -> Any:
    return splat(builder, builder.load(builder.gep(array.data, [offset])), _LANES)


def splat(builder: Any, value: Any, width: int) -> Any:
    """Return a vector with a value in every lane."""
    vector = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(vector, value, _I32(0))
    return builder.shuffle_vector(first, first, lanes([0] * width))


def lanes(indices: Any) -> Any:
    return ir.Constant(ir.VectorType(_I32, len(indices)), list(indices))


def unpack(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, values, strict=True)
    ]
