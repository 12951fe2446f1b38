"""Symmetric float64 matrices, summed in their upper triangle and completed at the end."""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from distml.kernels.jit import inner_kernel, kernel
from distml.kernels.lanes import lane_count, load, multiply_add, spread, store
from distml.kernels.simd import zeros_on_cache_lines

# NumPy cannot add a product to a matrix in place, and SciPy's wrapper of BLAS holds the GIL.
add_symbol("distml_dsyrk", get_cython_function_address("scipy.linalg.cython_blas", "dsyrk"))
_dsyrk: Any = types.ExternalFunction("distml_dsyrk", types.void(*[types.voidptr] * 10))

# Fortran sees the transposes: the lower triangle, and a product without a further transpose.
_LETTERS = np.frombuffer(b"LN", np.uint8)
_ONE = np.ones(1)

_MIRROR_SIDE = 32

# Up to this width, a tile of registers is quicker than BLAS, which first packs each strip.
MOST_NARROW_COLUMNS = 256
_TILE_ROWS, _LINE_VALUES, _MOST_LANES = 6, 8, 32


def padded(n_rows: int, n_columns: int) -> np.ndarray:
    """Return zeros with room for the tiles of `add_narrow_products` to overhang."""
    width = -(-n_columns // _LINE_VALUES) * _LINE_VALUES + _MOST_LANES
    return zeros_on_cache_lines((n_rows + _TILE_ROWS, width), np.float64)


@inner_kernel
def add_narrow_products(strip: np.ndarray, n_rows: int, n_columns: int, sums: np.ndarray) -> None:
    """As `add_products`, for the corners of `padded` arrays. It also writes below the diagonal."""
    step = min(lane_count(strip) // 2, _LINE_VALUES)  # a tile starts on a whole register
    for a in range(0, n_columns, _TILE_ROWS):
        for b in range(a // step * step, n_columns, lane_count(strip)):
            s0, s1, s2 = load(sums, a, b), load(sums, a + 1, b), load(sums, a + 2, b)
            s3, s4, s5 = load(sums, a + 3, b), load(sums, a + 4, b), load(sums, a + 5, b)
            for row in range(n_rows):
                left, right = strip[row, a:], load(strip, row, b)
                s0 = multiply_add(spread(left[0]), right, s0)
                s1 = multiply_add(spread(left[1]), right, s1)
                s2 = multiply_add(spread(left[2]), right, s2)
                s3 = multiply_add(spread(left[3]), right, s3)
                s4 = multiply_add(spread(left[4]), right, s4)
                s5 = multiply_add(spread(left[5]), right, s5)
            store(sums, a, b, s0)
            store(sums, a + 1, b, s1)
            store(sums, a + 2, b, s2)
            store(sums, a + 3, b, s3)
            store(sums, a + 4, b, s4)
            store(sums, a + 5, b, s5)


@kernel
def add_products(strip: np.ndarray, sums: np.ndarray) -> None:
    """Add `strip' strip` to the upper triangle of `sums`. Both are float64 and contiguous."""
    shape = np.array(strip.shape, np.int32)
    height, width, one = shape.ctypes, shape[1:].ctypes, _ONE.ctypes
    triangle, layout = _LETTERS.ctypes, _LETTERS[1:].ctypes
    _dsyrk(triangle, layout, width, height, one, strip.ctypes, width, one, sums.ctypes, width)


@kernel
def mirror(matrices: np.ndarray) -> None:
    """Copy the upper triangle of each matrix of a stack into its lower one."""
    for matrix in matrices:
        for first in range(0, len(matrix), _MIRROR_SIDE):
            for row in range(first, len(matrix)):
                for column in range(first, min(first + _MIRROR_SIDE, row)):
                    matrix[row, column] = matrix[column, row]
