"""Where every estimator's features are checked and become `Rows`, and results leave again."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from distml.core.limits import check_shape
from distml.core.masks import nan_filled
from distml.data.arrays import is_dask_array, to_dask
from distml.data.columns import kept_columns
from distml.data.hdf5.rows import lazy_rows
from distml.data.layout import Expected, Layout
from distml.data.rows import Rows
from distml.data.sources import Source
from distml.data.sparse import columns_of, sparse_matrix, sparse_rows
from distml.runtime.blas import single_blas_thread
from distml.runtime.jobs import on_threads
from distml.runtime.partitions import even_spans
from distml.runtime.parts import Call, Part

# Beyond this, sums overflow float32. Such a value is usually a stand-in for a missing one.
_LARGEST = 1e30

# So many stay in the cache, between finding their least and their greatest.
_CHECKED_VALUES = 2**18


@contextmanager
def fitting(estimator: BaseEstimator, X: Any) -> Iterator[Rows]:
    """Yield the rows to fit on, with BLAS on one thread, and raise if their file changes."""
    rows = as_rows(X, estimator)
    is_as_given = _is_pandas(X) and not _has_lists(X)
    validate_data(estimator, X if is_as_given else rows, skip_check_array=True)
    if rows.names is not None:
        estimator.feature_names_in_ = np.array(rows.names, object)
        rows = replace(rows, names=None)  # the estimators inside this one go by position
    with single_blas_thread():
        yield rows
    rows.verify()


def query_rows(estimator: BaseEstimator, X: Any) -> Rows:
    """Return the rows that a fitted estimator is applied to."""
    check_is_fitted(estimator)
    if _needs_no_conversion(estimator, X):
        return Rows.from_array(finite_floats(X, 0))
    if _has_lists(X):
        names = tuple(getattr(estimator, "feature_names_in_", ())) or None
        return _spread_lists(X, Expected(estimator.n_features_in_, names))
    if _is_pandas(X):  # scikit-learn's contract is that its columns are in the fitted order
        validate_data(estimator, X, skip_check_array=True, reset=False)
        return replace(as_rows(X, estimator), names=None)
    rows = as_rows(X, estimator)
    if rows.names is None and not (isinstance(X, Rows) or is_dask_array(X)):
        validate_data(estimator, rows, skip_check_array=True, reset=False)
        return rows
    rows = in_fitted_order(estimator, rows)
    if rows.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {rows.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input"
        )
    return rows


def _needs_no_conversion(estimator: BaseEstimator, X: Any) -> bool:
    """For one query, the general checks would take as long as a search of 10,000 rows."""
    return (
        type(X) is np.ndarray
        and X.dtype in (np.float32, np.float64)
        and X.shape == (1, getattr(estimator, "n_features_in_", None))
        and not hasattr(estimator, "feature_names_in_")
    )


def in_fitted_order(estimator: BaseEstimator, rows: Rows) -> Rows:
    """Pick the estimator's columns by name, where both it and the rows have names."""
    if rows.names is None:
        return rows
    names, rows = rows.names, replace(rows, names=None)
    wanted = tuple(getattr(estimator, "feature_names_in_", names))
    if wanted == names:
        return rows
    layout = Layout(expected=Expected(len(wanted), wanted))
    try:
        columns = kept_columns(np.array(names), len(names), layout)[0]
    except ValueError as error:
        raise ValueError(f"X does not suit this {type(estimator).__name__}: {error}") from None
    return columns_of(rows, columns)


def deliver(result: Rows, X: Any) -> Any:
    """Return a result as lazy as the input `X` that it was made from."""
    if isinstance(X, Rows):
        return result
    return to_dask(result) if is_dask_array(X) else result.to_numpy()


def as_rows(X: Any, estimator: BaseEstimator | None = None) -> Rows:
    """Turn any input into rows of finite float32 or float64. Lazy rows are checked as read."""
    if isinstance(X, Rows):  # passed on by our own code, which has checked it
        return X
    if _has_lists(X):
        return _spread_lists(X)
    if (rows := lazy_rows(_frame_values(X) if hasattr(X, "to_dask_array") else X)) is not None:
        rows = checked_rows(rows)
    else:
        rows = _rows_in_memory(X, estimator)
    names = frame_names(X)
    return rows if names is None else replace(rows, names=names)


def frame_names(X: Any) -> tuple[str, ...] | None:
    """Return the names of a data frame's columns, unless they are only numbered."""
    names = tuple(getattr(X, "column_names", getattr(X, "columns", ())))  # Arrow's, or the others'
    return tuple(map(str, names)) if names and all(isinstance(n, str) for n in names) else None


def refuse_lazy_frame(X: Any) -> None:
    """Collecting one unasked could fill the memory."""
    if _is_frame(X, "polars", "LazyFrame"):
        raise ValueError("X is a polars LazyFrame; pass X.collect(), or open its file by read_data")


def _has_lists(X: Any) -> bool:
    """Tell a frame with a column of lists, as embeddings are stored."""
    refuse_lazy_frame(X)
    if _is_pandas(X):
        boxed = [i for i, kind in enumerate(X.dtypes) if kind.kind == "O"] if len(X) else []
        return any(isinstance(X.iat[0, i], list | np.ndarray) for i in boxed)
    if _is_frame(X, "polars", "DataFrame"):
        return any(kind.is_nested() for kind in X.dtypes)
    return _is_frame(X, "pyarrow", "Table") and any(kind.num_fields for kind in X.schema.types)


def _spread_lists(frame: Any, expected: Expected | None = None) -> Rows:
    """Give each element of the lists a column, named as when the frame is read from a file."""
    from distml.data.tables.frames import frame_rows

    return replace(checked_rows(frame_rows(frame, Layout(expected=expected))), schema=None)


def _frame_values(frame: Any) -> Any:
    """Return a Dask frame as a dask array, with NaN for the nulls of any type."""
    is_single = np.all(frame.dtypes == np.float32)
    return frame.astype(np.float32 if is_single else np.float64).to_dask_array(lengths=True)


def _rows_in_memory(X: Any, estimator: BaseEstimator | None) -> Rows:
    if issparse(X):
        return checked_rows(sparse_rows(X))
    if not hasattr(X, "columns"):
        X = nan_filled(X)
    array = check_array(X, ensure_all_finite=False, estimator=estimator, input_name="X")
    rows = checked_rows(Rows.from_array(array))
    if array.dtype != rows.dtype:
        return rows
    spans = even_spans(len(array), array.size // _CHECKED_VALUES or 1)
    if len(spans) == 1:
        return Rows.from_array(finite_floats(array, 0))
    on_threads(lambda start, stop: _require_finite(array[start:stop], start), spans, array.size)
    return Rows.from_array(np.require(array, requirements=["C", "A"]))


def checked_rows(rows: Rows) -> Rows:
    """Check the shape and type of rows now, and their values whenever they are read."""
    if len(rows.shape) != 2 or 0 in rows.shape:
        raise ValueError(f"X must have at least one row and one column, but has shape {rows.shape}")
    if rows.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {rows.dtype}")
    if rows.schema and rows.schema.codings:
        column = min(rows.schema.codings)
        title = repr(rows.names[column]) if rows.names else f"{column} (from 0)"
        raise ValueError(f"column {title} of X is not of numbers; start with a TableEncoder")
    if (matrix := sparse_matrix(rows)) is not None:
        _check_stored(matrix)
        return rows
    check_shape(rows.shape, rows.dtype.itemsize, "X")
    return replace(rows, source=_Checked(rows.source), dtype=_float_type(rows.dtype))


def _check_stored(matrix: Any) -> None:
    if not (is_fine := np.abs(matrix.data) <= _LARGEST).all():
        row = int(np.searchsorted(matrix.indptr, is_fine.argmin(), "right")) - 1
        finite_floats(matrix[row : row + 1].toarray(), row)


def finite_floats(block: np.ndarray, first_row: int) -> np.ndarray:
    """Convert a block to floats, and raise at its first NaN, infinity or absurdly large value."""
    _require_finite(block, first_row)
    return np.require(block, _float_type(block.dtype), ["C", "A"])


def _require_finite(block: np.ndarray, first_row: int) -> None:
    if (
        block.dtype.kind == "f"
        and not -_LARGEST <= float(block.min()) <= float(block.max()) <= _LARGEST
    ):
        row, column = np.argwhere(~(np.abs(block, dtype=np.longdouble) <= _LARGEST))[0]
        number = float(block[row, column])
        value = {"nan": "NaN", "inf": "infinity"}.get(str(abs(number)), f"{number:g}")
        raise ValueError(
            f"X has {value} at row {first_row + row}, column {column} (from 0); "
            f"values must be numbers of at most {_LARGEST:g} in size"
        )


class _Checked(NamedTuple):
    source: Source

    def span(self, start: int, stop: int) -> Part:
        return Call(finite_floats, self.source.span(start, stop), start)


def _float_type(dtype: np.dtype) -> np.dtype:
    """Return the smaller float that holds every value of a type."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def _is_pandas(X: Any) -> bool:
    return _is_frame(X, "pandas", "DataFrame")


def _is_frame(X: Any, library: str, kind: str) -> bool:
    """No object is of a library that has not been imported."""
    return isinstance(X, getattr(sys.modules.get(library), kind, ()))
