"""Symmetric float64 matrices, summed in their upper triangle and completed at the end."""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from distml.kernels.jit import kernel

# NumPy cannot add a product to a matrix in place, and SciPy's wrapper of BLAS holds the GIL.
add_symbol("distml_dsyrk", get_cython_function_address("scipy.linalg.cython_blas", "dsyrk"))
_dsyrk: Any = types.ExternalFunction("distml_dsyrk", types.void(*[types.voidptr] * 10))

# Fortran sees the transposes: the lower triangle, and a product without a further transpose.
_LETTERS = np.frombuffer(b"LN", np.uint8)
_ONE = np.ones(1)

_MIRROR_SIDE = 32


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
