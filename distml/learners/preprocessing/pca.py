"""Exact principal components."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from distml.core.stored import Stored
from distml.data.inputs import deliver, fitting, query_rows
from distml.data.rows import Rows
from distml.learners.preprocessing.base import Preprocessor
from distml.learners.preprocessing.linear import project
from distml.learners.preprocessing.moments import moments
from distml.runtime.capacity import require_memory
from distml.runtime.products import products

# Up to this share of the eigenvectors, finding them one by one is quicker than finding them all.
_FEW_EIGENVECTORS = 1 / 5

# Axes from inner products are orthogonal to the rounding error over their share of the scatter.
_FAINT_SCATTER = 1e-5


@dataclass(eq=False, repr=False)
class PCA(ClassNamePrefixFeaturesOutMixin, Preprocessor):
    """Project rows on their leading principal axes, found in one pass.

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
            _require_memory(*rows.shape)
            self.mean_, scatters, axes, total = principal_axes(rows, self.n_components)
        axes *= np.where(axes.max(axis=1) >= -axes.min(axis=1), 1, -1)[:, None]
        self.components_ = axes
        self.explained_variance_ = scatters / max(len(rows) - 1, 1)
        self.explained_variance_ratio_ = scatters / (total or 1.0)
        self.n_components_ = len(axes)
        return self

    def transform(self, X: Any) -> Any:
        """Return projected rows, of shape (n_rows, n_components); lazily for a dask array."""
        return deliver(project(query_rows(self, X), self.components_, self.mean_), X)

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


def _require_memory(n_rows: int, n_columns: int) -> None:
    require_memory(
        f"PCA of {n_rows:,} rows and {n_columns:,} columns",
        "use fewer columns, a sample of the rows, or more memory",
        driver=32 * min(n_rows, n_columns) * n_columns,
        task=0 if n_rows < n_columns else 24 * n_columns**2,
    )


class PrincipalAxes(NamedTuple):
    """Axes as rows, the scatter along each in falling order, and the total along all there are."""

    mean: np.ndarray
    scatters: np.ndarray
    axes: np.ndarray
    total: float


def principal_axes(rows: Rows, wanted: float | None = None) -> PrincipalAxes:
    """Return the leading axes: a count of them, enough for a share of the variance, or all."""
    if len(rows) >= rows.shape[1]:
        _, mean, scatter = moments(rows)
        return PrincipalAxes(mean, *_leading_eigenvectors(scatter, wanted))
    # The rows' inner products are a smaller matrix with the same eigenvalues.
    mean = moments(rows, diagonal=True).mean
    deviations = rows.to_numpy() - mean
    scatters, mixes, total = _leading_eigenvectors(products(deviations, deviations.T), wanted)
    axes = products(mixes, deviations)
    return PrincipalAxes(mean, scatters, _orthonormal(axes, scatters), total)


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
