"""What every learned linear metric offers, and where learning it can start."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from distml.core.masks import unmasked
from distml.core.options import check_choice, check_count
from distml.core.stored import Stored
from distml.core.tags import TakesSparse
from distml.data.inputs import deliver, query_rows
from distml.data.rows import Rows
from distml.data.table import Table
from distml.learners.preprocessing.linear import project
from distml.learners.preprocessing.moments import moments
from distml.learners.preprocessing.pca import principal_axes

_UNEQUAL_SPREAD, _EVEN_SPREAD = 30, 3


class Embedding(TakesSparse, ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """A map that is learned from labels."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class LinearMetric(Embedding):
    """The distance `|L (a - b)|`, where L is `components_`."""

    components_: np.ndarray

    _stored = Stored("components_")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def transform(self, X: Any) -> Any:
        """Map rows, in float64, to where the metric is Euclidean; lazily for a dask array."""
        return deliver(project(query_rows(self, X), self.components_, dtype=np.float64), X)

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """Return M = L'L, of shape (n_features, n_features)."""
        check_is_fitted(self)
        return self.components_.T @ self.components_

    def get_metric(self) -> Callable[..., float]:
        """Return the function `distance(a, b, squared=False)`, which later fits do not change."""
        check_is_fitted(self)
        return partial(_distance, self.components_.copy())

    def pair_distance(self, pairs: Any) -> np.ndarray:
        """Return the distance within each pair, given as shape (n_pairs, 2, n_features)."""
        check_is_fitted(self)
        pairs = check_array(
            unmasked(pairs, "pairs"), dtype=np.float64, allow_nd=True, input_name="pairs"
        )
        if pairs.shape[1:] != (2, n_features := self.components_.shape[1]):
            raise ValueError(f"pairs must have shape (n, 2, {n_features}), not {pairs.shape}")
        return np.linalg.norm((pairs[:, 0] - pairs[:, 1]) @ self.components_.T, axis=1)

    def _last_components(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return where `warm_start` begins, if it is on and there has been a fit."""
        if not (getattr(self, "warm_start", False) and hasattr(self, "components_")):
            return None
        if self.components_.shape != shape:
            raise ValueError(
                f"warm_start needs components of shape {shape}, "
                f"but the last fit's are {self.components_.shape}"
            )
        return self.components_


def _distance(components: np.ndarray, a: Any, b: Any, squared: bool = False) -> float:
    length = float(np.linalg.norm(components @ np.subtract(a, b, dtype=np.float64)))
    return length**2 if squared else length


def initial_components(
    init: Any, n_components: int | None, rows: Rows, codes: np.ndarray
) -> np.ndarray:
    """Return the starting L, of shape (n_components, n_features), before it is scaled.

    "auto" is the identity, or the principal axes if there are fewer components than columns.
    """
    n_columns = rows.shape[1]
    if n_components is not None:
        check_count("n_components", n_components)
        if n_components > n_columns:
            raise ValueError(f"n_components={n_components} is above n_features={n_columns}")
    if not isinstance(init, str):
        given = check_array(unmasked(init, "init"), dtype=np.float64, input_name="init")
        if given.shape != (expected := (n_components or len(given), n_columns)):
            raise ValueError(f"init must have shape {expected}, not {given.shape}")
        if not given.any():
            raise ValueError("init is all zeros, and no gradient leads away from there")
        return given
    check_choice("init", init, ("auto", "identity", "pca", "lda"))
    count = n_components or n_columns
    if init == "identity" or (init == "auto" and count == n_columns):
        return np.eye(count, n_columns)
    axes = _discriminant_axes(rows, codes) if init == "lda" else principal_axes(rows)[2]
    if count > len(axes):  # fewer rows than components: any other directions will do
        axes = np.vstack(
            [axes, np.linalg.qr(np.vstack([axes, np.eye(count, n_columns)]).T)[0].T[len(axes) :]]
        )
    return np.ascontiguousarray(axes[:count])


def evening_factors(rows: Rows) -> np.ndarray:
    """Return a factor for each column: all 1, unless some columns' units would decide the metric.

    Then no column is left spreading more than a few times as widely as most.
    """
    spreads = rows.sample(256).std(axis=0, dtype=np.float64)
    ratios = spreads / np.median(spreads[spreads > 0]) if spreads.any() else spreads
    if ratios.max() <= _UNEQUAL_SPREAD:
        return np.ones(len(ratios))
    return 1 / np.maximum(ratios / _EVEN_SPREAD, 1)


def _discriminant_axes(rows: Rows, codes: np.ndarray) -> np.ndarray:
    """Return Fisher's axes, best first, with unit scatter within the classes."""
    _, mean, scatter = moments(rows)
    means = class_means(rows, codes, mean)
    between = means.T * np.bincount(codes) @ means
    ridge = 1e-6 * (np.trace(scatter) or 1.0) / len(scatter) * np.eye(len(scatter))
    return scipy.linalg.eigh(between, scatter - between + ridge)[1].T[::-1]


def class_means(rows: Rows, codes: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Return each class's mean, measured from a central origin, so an offset costs no precision."""
    counts = np.bincount(codes)
    return Table(rows, codes).reduce(_class_sums, origin, len(counts)) / counts[:, None]


def _class_sums(block: np.ndarray, codes: np.ndarray, mean: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, block.shape[1]))
    np.add.at(sums, codes, block - mean)
    return sums
