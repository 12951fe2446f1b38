"""A sparse matrix as `Rows`, which are made dense a block at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from distml.core.limits import check_shape
from distml.data.rows import Rows
from distml.runtime.parts import Call, Part

_FEWEST_TELLING_COLUMNS = 200


class Sparse(NamedTuple):
    matrix: csr_array

    def span(self, start: int, stop: int) -> Part:
        return Call(csr_array.toarray, _sparse_span(self.matrix, start, stop))

    def select(self, indices: np.ndarray) -> "Sparse":
        return Sparse(self.matrix[indices])


class _Product(NamedTuple):
    matrix: csr_array
    factor: np.ndarray
    shift: np.ndarray
    dtype: np.dtype

    def span(self, start: int, stop: int) -> Part:
        return Call(_product, _sparse_span(self.matrix, start, stop), *self[1:])


def sparse_rows(matrix: Any) -> Rows:
    """Copy a SciPy matrix of any format, as floats."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"X must be rows of real numbers, not {matrix.dtype} of shape {matrix.shape}"
        )
    check_shape(matrix.shape, 0, "X")
    dtype = np.dtype(np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64)
    own = csr_array(matrix, dtype=dtype, copy=True)
    own.sum_duplicates()
    return Rows(Sparse(own), own.shape, dtype, in_place=True)


def checked_csr(matrix: Any) -> csr_array:
    """Convert a matrix from a file, which may be damaged: SciPy's loops trust its indices."""
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return csr_array(matrix)


def sparse_matrix(rows: Rows) -> csr_array | None:
    """Return the matrix behind some rows, if they are sparse."""
    return rows.source.matrix if isinstance(rows.source, Sparse) else None


def columns_of(rows: Rows, columns: Sequence[int] | None) -> Rows:
    """Pick some columns, or all of them. Sparse rows stay sparse."""
    if columns is None:
        return rows
    if (matrix := sparse_matrix(rows)) is None:
        return rows.take_columns(columns)
    return replace(sparse_rows(matrix[:, columns]), guards=rows.guards)


def telling_columns(rows: Rows) -> np.ndarray | None:
    """Of wide sparse rows, return the fullest columns and those with the greatest values.

    They are few enough to make dense, and any column that could own a scale is among them.
    """
    if (matrix := sparse_matrix(rows)) is None:
        return None
    count = max(_FEWEST_TELLING_COLUMNS, 4 * matrix.nnz // len(rows))
    if rows.shape[1] <= 2 * count:
        return None
    greatest = np.zeros(rows.shape[1], rows.dtype)
    np.maximum.at(greatest, matrix.indices, np.abs(matrix.data))
    measures = greatest, np.bincount(matrix.indices, minlength=rows.shape[1])
    return np.union1d(*(np.argsort(-measure, kind="stable")[:count] for measure in measures))


def sparse_product(matrix: csr_array, factor: np.ndarray, shift: np.ndarray, dtype: Any) -> Rows:
    """Lazily form `matrix @ factor + shift`, and round it to `dtype`."""
    source = _Product(matrix, np.ascontiguousarray(factor), shift, np.dtype(dtype))
    return Rows(source, (matrix.shape[0], factor.shape[1]), source.dtype)


def _sparse_span(matrix: csr_array, start: int, stop: int) -> Part:
    """Describe some rows by views, where slicing the matrix would copy them for every pass."""
    starts = matrix.indptr[start : stop + 1]
    stored = slice(starts[0], starts[-1])
    return Call(_assembled, matrix.data[stored], matrix.indices[stored], starts, matrix.shape[1])


def _assembled(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int) -> Any:
    return csr_array((values, columns, starts - starts[0]), (len(starts) - 1, width))


def _product(block: csr_array, factor: np.ndarray, shift: np.ndarray, dtype: Any) -> np.ndarray:
    return (block @ factor + shift).astype(dtype, copy=False)
