"""The two inner loops that numba cannot vectorise by itself, as generic LLVM vector code.

Nothing here names a CPU's instructions: LLVM picks them, and only the width is chosen here.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from distml.jit import intrinsic

_OVERRIDE = vars(config)["CPU_FEATURES"]  # set where numba is told to compile for another CPU
_FEATURES = get_host_cpu_features() if _OVERRIDE is None else _OVERRIDE
WIDE_VECTORS = "+avx512bw" in _FEATURES
_LANES = 16 if WIDE_VECTORS else 8

# Six queries against two vectors of rows keep twelve sums in registers.
GROUP_QUERIES = 6
PANEL_ROWS = 2 * _LANES

_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
_SUMS = ir.VectorType(_I32, _LANES)


@intrinsic
def screen_panel(
    _: Any, queries: Any, limits: Any, query: Any, panels: Any, biases: Any, panel: Any, masks: Any
) -> Any:
    """Set bit r of `masks[g]` if `queries[query + g] . row r + bias r > limits[query + g]`.

    Each int32 of `queries` (query, pair) and `panels` (panel, pair, row) is two int16
    coordinates. Returns the union of the masks.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        queries, limits, query, panels, biases, panel, masks = unpack(
            context, builder, signature, values
        )
        n_pairs = builder.extract_value(queries.shape, 1)
        first_row = builder.mul(panel, _I64(PANEL_ROWS))
        members = [builder.add(query, _I64(member)) for member in range(GROUP_QUERIES)]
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

        union = _I32(0)
        for index, (member, slots) in enumerate(zip(members, sums, strict=True)):
            limit = _splat(builder, limits, member)
            above = [builder.icmp_signed(">", builder.load(slot), limit) for slot in slots]
            bits = builder.shuffle_vector(above[0], above[1], _lanes(range(PANEL_ROWS)))
            mask = builder.zext(builder.bitcast(bits, ir.IntType(PANEL_ROWS)), _I32)
            builder.store(mask, builder.gep(masks.data, [_I64(index)]))
            union = builder.or_(union, mask)
        return union

    return types.uint32(queries, limits, types.int64, panels, biases, types.int64, masks), generate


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
    return [builder.shuffle_vector(vector, vector, _lanes(range(i, width, 2))) for i in (0, 1)]


def _load_panel_row(builder: Any, array: Any, offset: Any) -> list[Any]:
    return [_load(builder, array, builder.add(offset, _I64(lane)), _SUMS) for lane in (0, _LANES)]


def _load(builder: Any, array: Any, offset: Any, vector: Any) -> Any:
    address = builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())
    return builder.load(address, align=4, typ=vector)


def _splat(builder: Any, array: Any, offset: Any) -> Any:
    value = builder.load(builder.gep(array.data, [offset]))
    first = builder.insert_element(ir.Constant(_SUMS, ir.Undefined), value, _I32(0))
    return builder.shuffle_vector(first, first, _lanes([0] * _LANES))


def _lanes(indices: Any) -> Any:
    return ir.Constant(ir.VectorType(_I32, len(indices)), list(indices))


def unpack(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value)
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, values, strict=True)
    ]
