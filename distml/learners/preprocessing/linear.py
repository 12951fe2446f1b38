"""The linear map that PCA and every learned metric end in."""

from typing import Any

import numpy as np

from distml.data.rows import Rows
from distml.kernels.dense import central_point

# Few enough for the centred rows to stay in the cache, and enough for GEMM to reach its speed.
_STRIP_VALUES, _FEWEST_STRIP_ROWS = 2**15, 256
_LONG_ROW = 256
_LEAF_VALUES, _FEWEST_LEAF_ROWS = 2**17, 512


def central_row(rows: Rows) -> np.ndarray:
    """Return an origin in the midst of the rows, from which a large offset costs no precision."""
    return central_point(rows.sample(128))


def project(
    rows: Rows, components: np.ndarray, origin: np.ndarray | None = None, dtype: Any = None
) -> Rows:
    """Lazily map each row x to `components @ (x - origin)`, by default in the rows' precision."""
    dtype = np.dtype(dtype or rows.dtype)
    components = components.astype(dtype, copy=False)  # once, for all the blocks
    # Each call packs the whole matrix for its GEMM, which only some hundreds of rows repay.
    leaf_rows = max(_FEWEST_LEAF_ROWS, _LEAF_VALUES // rows.shape[1])
    arguments, tail = (components, origin, dtype), components.shape[:1]
    return rows.map(project_block, *arguments, tail=tail, dtype=dtype, leaf_rows=leaf_rows)


def project_block(
    block: np.ndarray, components: np.ndarray, origin: np.ndarray | None, dtype: np.dtype
) -> np.ndarray:
    """Do what `project` does, to one block."""
    matrix = components.astype(dtype, copy=False).T
    if origin is None:
        return block.astype(dtype, copy=False) @ matrix
    height = max(_STRIP_VALUES // block.shape[1], _FEWEST_STRIP_ROWS, len(components))
    buffer = np.empty((min(height, len(block)), block.shape[1]), dtype)
    # The origin is subtracted before any precision is given up, and its rounding afterwards.
    rounded = origin.astype(np.promote_types(block.dtype, dtype))
    correction = (rounded - origin).astype(dtype) @ matrix
    # NumPy broadcasts over short rows slowly, so they get a copy each.
    copies = (len(buffer) if block.shape[1] < _LONG_ROW else 1, 1)
    origins, corrections = np.tile(rounded, copies), np.tile(correction, copies)
    projected = np.empty((len(block), len(components)), dtype)
    for start in range(0, len(block), height):
        rows, images = block[start : start + height], projected[start : start + height]
        deviations = np.subtract(rows, origins[: len(rows)], out=buffer[: len(rows)])
        np.matmul(deviations, matrix, out=images)
        images += corrections[: len(rows)]
    return projected
