"""Gaussians from their moments, and the scores that Bayes' rule gives them."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from distml.kernels.symmetric import mirror
from distml.learners.gaussian.likelihood.shrinkage import automatic_prior_rows, shrink
from distml.learners.gaussian.likelihood.whitening import NEGLIGIBLE_VARIANCE, exceeds
from distml.learners.gaussian.scores.coordinates import Coordinates
from distml.learners.preprocessing.moments import ClassMoments
from distml.runtime.capacity import require_memory

FEWER_COLUMNS = "reduce the columns first with PCA (--pca)"
_SINGULAR = "a Gaussian's covariance is singular; raise prior_rows"


class Mixtures(NamedTuple):
    """Gaussians in some coordinates. Each array begins with (n_classes, n_components)."""

    counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def matrices(self, class_factors: np.ndarray | None = None) -> np.ndarray:
        """Return the matrices whose scores are minus the log of prior times density (eq. 6).

        The priors are in proportion to the counts, times any `class_factors`.
        """
        counts = self.counts if class_factors is None else self.counts * class_factors[:, None]
        size = self.means.shape[-1]
        matrices = np.empty((*self.counts.shape, size + 1, size + 1))
        metrics, log_determinants = matrices[..., :-1, :-1], np.empty(self.counts.shape)
        for index in np.ndindex(self.counts.shape):
            precision, log_determinants[index] = _inverse(self.covariances[index])
            np.multiply(precision, 0.5, out=metrics[index])
        log_priors = np.log(counts / counts.sum())
        thetas = (log_determinants + size * np.log(2 * np.pi)) / 2 - log_priors
        pulls = (metrics @ self.means[..., None])[..., 0]
        matrices[..., :-1, -1] = matrices[..., -1, :-1] = -pulls
        matrices[..., -1, -1] = np.vecdot(self.means, pulls) + thetas
        return matrices

    def widened(self) -> "Mixtures":
        """Draw each covariance toward the identity, by one row for each column."""
        scatters, size = self.counts[..., None, None] * self.covariances, self.means.shape[-1]
        return self._replace(covariances=shrink(self.counts, scatters, size, np.eye(size)))


def fit_gaussians(
    classes: ClassMoments, coordinates: Coordinates, pooled: np.ndarray, prior_rows: Any
) -> tuple[Mixtures, Any]:
    """Return each class's Gaussian (eq. 5), and its prior rows.

    In coordinates without axes, the covariances overwrite the classes' scatters.
    """
    counts, (means, scatters) = classes.counts, coordinates.enter(classes.means, classes.scatters)
    if prior_rows in ("auto", 0):
        floors = NEGLIGIBLE_VARIANCE * counts[:, None] * pooled.diagonal()
        is_regular = [
            count > len(pooled) and exceeds(scatter, floor)
            for count, scatter, floor in zip(counts, scatters, floors, strict=True)
        ]
        if prior_rows == "auto":
            prior_rows = automatic_prior_rows(counts, is_regular, len(pooled))
        elif not all(is_regular):
            raise ValueError(_SINGULAR)
    covariances = shrink(counts, scatters, prior_rows, pooled)
    return Mixtures(counts[:, None], means[:, None], covariances[:, None]), prior_rows


def require_model_room(n_classes: int, n_components: int, n_columns: int) -> None:
    """Refuse a model that cannot be held."""
    one_copy = 8 * n_classes * n_components * n_columns**2
    what = f"a model of {n_classes * n_components:,} Gaussians over {n_columns:,} columns"
    require_memory(what, FEWER_COLUMNS, driver=4 * one_copy, task=one_copy / n_components)


def _inverse(covariance: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the inverse, and the log of the determinant."""
    root, failed = lapack.dpotrf(covariance.T, lower=True, clean=False)
    if failed:
        raise ValueError(_SINGULAR)
    log_determinant = 2 * np.log(root.diagonal()).sum()
    inverse = lapack.dpotri(root, lower=True, overwrite_c=True)[0].T
    mirror(inverse[None])
    return inverse, log_determinant
