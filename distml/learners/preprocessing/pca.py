"""Exact principal components."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.linalg
from scipy.sparse import csr_array
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from distml.core.stored import Stored
from distml.data.inputs import deliver, fitting, query_rows
from distml.data.rows import Rows
from distml.data.sparse import sparse_matrix, sparse_product
from distml.learners.preprocessing.base import Preprocessor
from distml.learners.preprocessing.linear import project
from distml.learners.preprocessing.moments import moments
from distml.learners.preprocessing.sparse_axes import Centred, column_means
from distml.runtime.capacity import require_memory
from distml.runtime.products import products

# Up to this share of the eigenvectors, finding them one by one is quicker than finding them all.
_FEW_EIGENVECTORS = 1 / 5

# Axes from inner products are orthogonal to the rounding error over their share of the scatter.
_FAINT_SCATTER = 1e-5

# With more of the values stored, dense blocks are quicker.
_MOST_DENSITY = 1 / 10
_FEWEST_LANCZOS_SIZE = 1000


@dataclass(eq=False, repr=False)
class PCA(ClassNamePrefixFeaturesOutMixin, Preprocessor):
    """Project rows on their leading principal axes, found in one pass.

    Sparse rows are taken as they are, without being made dense.

    Parameters
    ----------
    n_components : int, float or None
        How many axes to keep, or between 0 and 1 the share of the variance that they must
        explain. None keeps as many as there are rows or columns, whichever is fewer.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        Orthonormal axes, each with its largest entry positive.
    mean_ : ndarray of shape (n_features,)
    explained_variance_, explained_variance_ratio_ : ndarray of shape (n_components_,)
    n_components_ : int
    """

    n_components: int | float | None = None

    _stored = Stored(
        "mean_", "components_", "explained_variance_", "explained_variance_ratio_", "n_components_"
    )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes of X, of shape (n_rows, n_features)."""
        with fitting(self, X) as rows:
            self._check_n_components(*rows.shape)
            _require_memory(rows, self.n_components)
            self.mean_, scatters, axes, total = principal_axes(rows, self.n_components)
        axes *= np.where(axes.max(axis=1) >= -axes.min(axis=1), 1, -1)[:, None]
        self.components_ = axes
        self.explained_variance_ = scatters / max(len(rows) - 1, 1)
        self.explained_variance_ratio_ = scatters / (total or 1.0)
        self.n_components_ = len(axes)
        return self

    def transform(self, X: Any) -> Any:
        """Return projected rows, of shape (n_rows, n_components); lazily for a dask array."""
        rows = query_rows(self, X)
        if (matrix := _very_sparse(rows)) is None:
            return deliver(project(rows, self.components_, self.mean_), X)
        sparse, _, rest = Centred.of(matrix, self.mean_)
        shift = -self.components_ @ rest
        return deliver(sparse_product(sparse, self.components_.T, shift, rows.dtype), X)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _check_n_components(self, n_rows: int, n_columns: int) -> None:
        wanted, most = self.n_components, min(n_rows, n_columns)
        is_count = isinstance(wanted, Integral) and 1 <= int(wanted) <= most
        if not (wanted is None or is_count or (isinstance(wanted, Real) and 0 < float(wanted) < 1)):
            raise ValueError(
                f"n_components must be a share between 0 and 1, or a count from 1 to {most} for "
                f"n_samples={n_rows} and n_features={n_columns}, not {wanted!r}"
            )


def _require_memory(rows: Rows, wanted: Any) -> None:
    n_rows, n_columns = rows.shape
    size, is_sparse = min(rows.shape), _very_sparse(rows) is not None
    n_axes = int(wanted) if is_sparse and isinstance(wanted, Integral) else size
    n_products = 0 if is_sparse and _suits_lanczos(size, wanted) else size
    require_memory(
        f"PCA of {n_rows:,} rows and {n_columns:,} columns",
        "ask for a few components by their number"
        if is_sparse
        else "use fewer columns, a sample of the rows, or more memory",
        driver=32 * max(n_axes * n_columns, n_products * size),
        task=0 if is_sparse or n_rows < n_columns else 24 * n_columns**2,
    )


class PrincipalAxes(NamedTuple):
    """Axes as rows, the scatter along each in falling order, and the total along all there are."""

    mean: np.ndarray
    scatters: np.ndarray
    axes: np.ndarray
    total: float


def principal_axes(rows: Rows, wanted: float | None = None) -> PrincipalAxes:
    """Return the leading axes: a count of them, enough for a share of the variance, or all."""
    if (matrix := _very_sparse(rows)) is not None:
        return _sparse_axes(matrix, wanted)
    if len(rows) >= rows.shape[1]:
        _, mean, scatter = moments(rows)
        return PrincipalAxes(mean, *_leading_eigenvectors(scatter, wanted))
    # The rows' inner products are a smaller matrix with the same eigenvalues.
    mean = moments(rows, diagonal=True).mean
    deviations = rows.to_numpy() - mean
    scatters, mixes, total = _leading_eigenvectors(products(deviations, deviations.T), wanted)
    axes = products(mixes, deviations)
    return PrincipalAxes(mean, scatters, _orthonormal(axes, scatters), total)


def _very_sparse(rows: Rows) -> csr_array | None:
    matrix = sparse_matrix(rows)
    is_sparse = matrix is not None and matrix.nnz <= _MOST_DENSITY * math.prod(rows.shape)
    return matrix if is_sparse else None


def _suits_lanczos(size: int, wanted: Any) -> bool:
    is_few = wanted is not None and 1 <= wanted <= _FEW_EIGENVECTORS * size
    return is_few and size >= _FEWEST_LANCZOS_SIZE


def _sparse_axes(matrix: csr_array, wanted: Any) -> PrincipalAxes:
    mean, is_tall = column_means(matrix), matrix.shape[0] >= matrix.shape[1]
    centred = Centred.of(matrix, mean)
    tall = centred if is_tall else centred.T
    if _suits_lanczos(min(matrix.shape), wanted):
        scatters, vectors, total = tall.leading_eigenvectors(wanted)
    else:
        scatters, vectors, total = _leading_eigenvectors(tall.gram(), wanted)
    axes = vectors if is_tall else _orthonormal(tall.times(vectors.T).T.copy(), scatters)
    return PrincipalAxes(mean, scatters, axes, total)


def _orthonormal(axes: np.ndarray, scatters: np.ndarray) -> np.ndarray:
    """Scale axes to length 1, and straighten the faint ones, which rounding has bent or lost."""
    clear, faint = np.split(axes, [np.count_nonzero(scatters > _FAINT_SCATTER * scatters[0])])
    clear /= np.sqrt(np.vecdot(clear, clear))[:, None]
    rounding = np.finfo(np.float64).eps * np.sqrt(scatters[0] / axes.shape[1])
    faint += rounding * np.random.default_rng(0).standard_normal(faint.shape)  # none stays zero
    for _ in range(2):  # the second time removes the rounding of the first
        faint[:] = np.linalg.qr((faint - faint @ clear.T @ clear).T)[0].T
    return axes


def _leading_eigenvectors(matrix: np.ndarray, wanted: Any) -> tuple[np.ndarray, np.ndarray, float]:
    """Return eigenvalues, their vectors as rows, and the trace."""
    size, trace = len(matrix), matrix.trace()
    is_few = wanted is not None and 1 <= wanted <= _FEW_EIGENVECTORS * size
    if is_few:
        values, vectors = scipy.linalg.eigh(matrix.T, subset_by_index=(size - wanted, size - 1))
    if not is_few or len(values) < wanted:  # LAPACK drops some of a subset that ends in a tie
        values, vectors = scipy.linalg.eigh(matrix.T, overwrite_a=True, driver="evd")
    values, vectors = np.maximum(values[::-1], 0), vectors.T[::-1]
    if wanted is not None and wanted < 1:
        wanted = 1 + np.searchsorted(values.cumsum(), wanted * values.sum(), side="right")
    return values[:wanted], vectors[:wanted].copy(), trace
