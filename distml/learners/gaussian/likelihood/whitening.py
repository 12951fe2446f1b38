"""Coordinates in which the classes' pooled covariance is the identity.

Directions in which no row varies are left out, so a constant or repeated column changes nothing.
`damping` first scales down the pooled correlations by that share.
"""

import numpy as np
from scipy.linalg import blas, cholesky, lapack, qr

from distml.learners.gaussian.scores.coordinates import Coordinates
from distml.learners.preprocessing.moments import ClassMoments
from distml.runtime.products import products

# A variance this far below that of the columns is rounding error.
NEGLIGIBLE_VARIANCE = 1e-12

# The share of the total variance that is assumed in a direction where no class varies.
_STAND_IN_VARIANCE = 1e-6

# With this share of the columns' variance left in every direction, scores keep ten digits.
_AMPLE_VARIANCE = 1e-6


def whitening(classes: ClassMoments, damping: float = 0.0) -> Coordinates:
    """Return whitened coordinates of the rows' span."""
    origin, between, pooled, variances = analysis_of_variance(classes)
    root, columns = total_root(between, pooled, np.flatnonzero(variances), NEGLIGIBLE_VARIANCE)
    rank = root.shape[1]
    axes, basis = np.zeros((rank, len(origin))), np.zeros((len(origin), rank))
    if damping:
        deviations = _standardise(pooled, variances, columns)[:, None]
        # The damped covariance is whitened within the span of the standardised rows.
        basis[columns] = qr(root / deviations, mode="economic", overwrite_a=True)[0]
        factor = cholesky(products(basis.T, _damp(pooled, damping), basis), lower=True)
        inverse, span = lapack.dtrtri(factor, lower=True)[0], basis[columns]
        axes.T[columns] = products(span, inverse.T) / deviations
        basis[columns] = products(span, factor) * deviations
    else:
        axes[:, columns], basis[columns] = _pseudoinverse(root), root
        _stretch(axes, basis, between, pooled)
    return Coordinates(origin, axes, basis)


def pooled_correlations(classes: ClassMoments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the columns that vary, their deviations within the classes, and all correlations."""
    _, _, pooled, variances = analysis_of_variance(classes)
    columns = np.flatnonzero(variances)
    return columns, _standardise(pooled, variances, columns), pooled


def _standardise(pooled: np.ndarray, variances: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Leave the correlations of some columns, and zeros, in `pooled`. Return their deviations."""
    within, scales = pooled.diagonal(), np.zeros(len(pooled))
    is_flat = within < NEGLIGIBLE_VARIANCE * variances
    deviations = np.sqrt(np.where(is_flat, _STAND_IN_VARIANCE * variances, within))[columns]
    scales[columns] = 1 / deviations
    pooled *= scales
    pooled *= scales[:, None]
    pooled[columns, columns] = 1
    return deviations


def _damp(covariance: np.ndarray, damping: float) -> np.ndarray:
    """Scale down all but the diagonal, in place."""
    diagonal = covariance.diagonal().copy()
    covariance *= 1 - damping
    np.fill_diagonal(covariance, diagonal)
    return covariance


def _stretch(axes: np.ndarray, basis: np.ndarray, between: np.ndarray, pooled: np.ndarray) -> None:
    """Given axes that whiten all the rows, stretch the few along which the classes' means differ.

    Without the stretch, one distant class would flatten the others.
    """
    apart = np.linalg.qr(axes @ between.T)[0].T
    variances, rotation = np.linalg.eigh((apart @ axes) @ pooled @ (apart @ axes).T)
    deviations = np.sqrt(np.where(variances < NEGLIGIBLE_VARIANCE, _STAND_IN_VARIANCE, variances))
    apart = rotation.T @ apart
    axes += (apart.T * (1 / deviations - 1)) @ (apart @ axes)
    basis += (basis @ apart.T * (deviations - 1)) @ apart


def cheapest_coordinates(classes: ClassMoments, damping: float) -> tuple[Coordinates, np.ndarray]:
    """Only centre the rows, unless that would cost precision. Also return the pooled covariance.

    Whitening a wide row takes as long as scoring it under two Gaussians.
    """
    if classes.counts.sum() > classes.means.shape[1]:
        origin, _, pooled, variances = analysis_of_variance(classes)
        if variances.all() and exceeds(pooled, _AMPLE_VARIANCE * variances):
            return Coordinates(origin), _damp(pooled, damping)
    coordinates = whitening(classes, damping)
    return coordinates, np.eye(len(coordinates.axes))


def exceeds(spread: np.ndarray, floors: np.ndarray) -> bool:
    """Tell whether `spread - diag(floors)` is positive definite."""
    excess = spread.copy()
    np.fill_diagonal(excess, spread.diagonal() - floors)
    return lapack.dpotrf(excess.T, lower=True, clean=False, overwrite_a=True)[1] == 0


def analysis_of_variance(classes: ClassMoments) -> tuple[np.ndarray, ...]:
    """Return the rows' mean, B and W such that their covariance is `B'B + W`, and its diagonal."""
    counts, means, scatters = classes
    shares = counts / counts.sum()
    pooled = scatters.sum(axis=0)
    pooled /= counts.sum()
    origin = means[0] + shares @ (means - means[0])  # exact for a constant column
    between = np.sqrt(shares)[:, None] * (means - origin)
    return origin, between, pooled, pooled.diagonal() + np.square(between).sum(axis=0)


def total_root(
    between: np.ndarray, pooled: np.ndarray, columns: np.ndarray, negligible: float
) -> tuple[np.ndarray, np.ndarray]:
    """Reorder some columns so that their covariance is `L L'`, with L triangular and of full rank.

    By way of the correlations, the columns' units do not decide what is negligible.
    """
    spread = pooled[np.ix_(columns, columns)].T
    spread = blas.dsyrk(1.0, between[:, columns].T, 1.0, spread, lower=True, overwrite_c=True)
    deviations = np.sqrt(spread.diagonal())
    spread /= deviations
    spread /= deviations[:, None]
    factor, pivots, rank, _ = lapack.dpstrf(spread, negligible, lower=1, overwrite_a=1)
    return deviations[pivots - 1, None] * np.tril(factor[:, :rank]), columns[pivots - 1]


def _pseudoinverse(root: np.ndarray) -> np.ndarray:
    """Invert the leading triangle, after moving a row to the nearest one that obeys the rest.

    Weight on any other direction would add to the trace, and change no training row's score.
    """
    rank = root.shape[1]
    inverse = lapack.dtrtri(root[:rank], lower=True)[0]
    if rank == len(root):
        return inverse
    dependence, variances = root[rank:] @ inverse, np.vecdot(root, root)
    # A column in tiny units must not be corrected from another's rounding error.
    is_real = dependence**2 * variances[:rank] > NEGLIGIBLE_VARIANCE * variances[rank:, None]
    span = qr(np.vstack([np.eye(rank), dependence * is_real]), mode="economic")[0]
    pull = products(inverse, span[:rank], span[rank:].T)
    return np.hstack([inverse - pull @ dependence, pull])
