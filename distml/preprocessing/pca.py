"""Exact principal components."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from distml.engine.capacity import require_memory
from distml.engine.rows import Rows
from distml.inputs import deliver, fitting, query_rows
from distml.preprocessing.linear import project
from distml.preprocessing.moments import moments


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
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

    def __init__(self, n_components: int | float | None = None) -> None:
        self.n_components = n_components

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the axes."""
        with fitting(self, X) as rows:
            self._check_n_components(*rows.shape)
            _require_memory(*rows.shape)
            self.mean_, scatters, axes = principal_axes(rows)
        shares = scatters / (scatters.sum() or 1.0)
        count = self._count(shares)
        largest = np.take_along_axis(axes[:count], np.abs(axes[:count]).argmax(1)[:, None], 1)
        self.components_ = np.ascontiguousarray(axes[:count] * np.sign(largest))
        self.explained_variance_ = scatters[:count] / max(len(rows) - 1, 1)
        self.explained_variance_ratio_ = shares[:count]
        self.n_components_ = self._n_features_out = count
        return self

    def transform(self, X: Any) -> Any:
        """Project rows, lazily if they are a dask array."""
        return deliver(project(query_rows(self, X), self.components_, self.mean_), X)

    def _check_n_components(self, n_rows: int, n_columns: int) -> None:
        wanted, most = self.n_components, min(n_rows, n_columns)
        is_count = isinstance(wanted, Integral) and 1 <= int(wanted) <= most
        if not (wanted is None or is_count or (isinstance(wanted, Real) and 0 < float(wanted) < 1)):
            raise ValueError(
                f"n_components must be a share between 0 and 1, or a count from 1 to {most} for "
                f"n_samples={n_rows} and n_features={n_columns}, not {wanted!r}"
            )

    def _count(self, shares: np.ndarray) -> int:
        if self.n_components is None:
            return len(shares)
        if self.n_components >= 1:
            return int(self.n_components)
        n_short = int(np.searchsorted(np.cumsum(shares), self.n_components, side="right"))
        return min(n_short + 1, len(shares))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _require_memory(n_rows: int, n_columns: int) -> None:
    require_memory(
        f"PCA of {n_rows:,} rows and {n_columns:,} columns",
        "use fewer columns, a sample of the rows, or more memory",
        driver=32 * min(n_rows, n_columns) * n_columns,
        task=0 if n_rows < n_columns else 24 * n_columns**2,
    )


def principal_axes(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the scatter along each axis in falling order, and the axes as rows."""
    if len(rows) < rows.shape[1]:  # then the rows are smaller than their covariance
        deviations = rows.to_numpy().astype(np.float64)
        mean = deviations.mean(axis=0)
        deviations -= mean
        axes, singular_values, _ = np.linalg.svd(deviations.T, full_matrices=False)
        return mean, singular_values**2, axes.T
    _, mean, scatter = moments(rows)
    scatters, axes = np.linalg.eigh(scatter)
    return mean, np.maximum(scatters[::-1], 0), axes.T[::-1]
