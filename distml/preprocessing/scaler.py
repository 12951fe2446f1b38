"""Standardised columns."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from distml.inputs import deliver, fitting, query_rows
from distml.preprocessing.moments import moments


class StandardScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Give each column mean 0 and variance 1, from one pass over the rows.

    Parameters
    ----------
    with_mean, with_std : bool
        Whether to subtract the mean, and whether to divide by the standard deviation.

    Attributes
    ----------
    mean_, var_, scale_ : ndarray of shape (n_features,)
        `scale_` is the standard deviation, or 1 for a constant column.
    """

    def __init__(self, *, with_mean: bool = True, with_std: bool = True) -> None:
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: Any = None) -> Self:
        """Measure the columns."""
        with fitting(self, X) as rows:
            n_rows, self.mean_, scatter = moments(rows, diagonal=True)
        self.var_ = scatter / n_rows
        deviation = np.sqrt(self.var_)
        is_rounding_noise = deviation <= 4 * np.finfo(np.float64).eps * np.abs(self.mean_)
        self.scale_ = np.where(is_rounding_noise, 1.0, deviation)
        return self

    def transform(self, X: Any) -> Any:
        """Standardise rows, lazily if they are a dask array."""
        rows = query_rows(self, X)
        mean = self.mean_ if self.with_mean else np.zeros_like(self.mean_)
        scale = self.scale_ if self.with_std else np.ones_like(self.scale_)
        scaled = rows.map(_standardize, mean, scale, tail=rows.shape[1:], dtype=rows.dtype)
        return deliver(scaled, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _standardize(block: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    deviations = block - mean
    deviations /= scale
    return deviations.astype(block.dtype, copy=False)
