"""Standardised columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from distml.core.stored import Stored
from distml.core.weights import checked_weights
from distml.data.constant import varying_columns
from distml.data.inputs import deliver, fitting, query_rows
from distml.kernels.jit import kernel
from distml.learners.preprocessing.base import Preprocessor
from distml.learners.preprocessing.moments import moments


@dataclass(eq=False, repr=False, kw_only=True)
class StandardScaler(OneToOneFeatureMixin, Preprocessor):
    """Give each column mean 0 and variance 1, from one pass over the rows.

    Parameters
    ----------
    with_mean, with_std : bool
        Whether to subtract the mean, and whether to divide by the standard deviation.

    Attributes
    ----------
    mean_, var_, scale_ : ndarray of shape (n_features,)
        `scale_` is the standard deviation, or 1 for a column that is constant but for rounding.
    """

    with_mean: bool = True
    with_std: bool = True

    _stored = Stored("mean_", "var_", "scale_")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Measure the columns of X, of shape (n_rows, n_features)."""
        with fitting(self, X) as rows:
            weights = checked_weights(sample_weight, len(rows))
            if weights is not None and not weights.all():  # or they could make a column vary
                rows, weights = rows.select(np.flatnonzero(weights)), weights[weights > 0]
            n_rows, self.mean_, scatter = moments(rows, diagonal=True, weights=weights)
            self.var_ = scatter / n_rows
            varies = varying_columns(rows, self.mean_, self.var_)
        self.scale_ = np.where(varies, np.sqrt(self.var_), 1.0)
        return self

    def transform(self, X: Any) -> Any:
        """Return standardised rows, of shape (n_rows, n_features); lazily for a dask array."""
        rows = query_rows(self, X)
        mean = self.mean_ if self.with_mean else np.zeros_like(self.mean_)
        scale = self.scale_ if self.with_std else np.ones_like(self.scale_)
        scaled = rows.map(
            _standardize, mean, scale, tail=rows.shape[1:], dtype=rows.dtype, rowwise=True
        )
        return deliver(scaled, X)


def _standardize(block: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    scaled = np.empty_like(block)  # NumPy's large arrays get huge pages, and numba's do not
    _fill(block, mean, scale, scaled)
    return scaled


@kernel
def _fill(block: np.ndarray, mean: np.ndarray, scale: np.ndarray, scaled: np.ndarray) -> None:
    for row in range(len(block)):
        for column in range(len(mean)):
            scaled[row, column] = (block[row, column] - mean[column]) / scale[column]
