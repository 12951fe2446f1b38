"""Coordinates in which the classes' pooled covariance is the identity.

Directions in which no row varies are left out, so a constant or repeated column changes nothing.
"""

import numpy as np
from scipy.linalg import lapack

from distml.gmm.scores.coordinates import Coordinates
from distml.preprocessing.moments import ClassMoments, varies

# A variance this far below that of the columns is rounding error.
NEGLIGIBLE_VARIANCE = 1e-12

# The share of the total variance that is assumed in a direction where no class varies.
_STAND_IN_VARIANCE = 1e-6

# With this share of the columns' variance left in every direction, scores keep ten digits.
_AMPLE_VARIANCE = 1e-6


def whitening(classes: ClassMoments) -> Coordinates:
    """Whiten all the rows, then stretch the few directions in which the classes' means differ.

    Without the stretch, one distant class would flatten the others.
    """
    origin, between, pooled = _analysis_of_variance(classes)
    covariance = pooled + between.T @ between
    if not (columns := np.flatnonzero(varies(origin, covariance.diagonal()))).size:
        n_rows = classes.counts.sum()
        raise ValueError(f"all {n_rows} rows of X are the same, so no class can be told apart")
    axes, basis = _inverse_root_and_root(covariance, columns)
    apart = np.linalg.qr(axes @ between.T)[0].T
    variances, rotation = np.linalg.eigh((apart @ axes) @ pooled @ (apart @ axes).T)
    deviations = np.sqrt(np.where(variances < NEGLIGIBLE_VARIANCE, _STAND_IN_VARIANCE, variances))
    apart = rotation.T @ apart
    axes += (apart.T * (1 / deviations - 1)) @ (apart @ axes)
    basis += (basis @ apart.T * (deviations - 1)) @ apart
    return Coordinates(origin, axes, basis)


def cheapest_coordinates(classes: ClassMoments) -> tuple[Coordinates, np.ndarray]:
    """Only centre the rows, unless that would cost precision. Also return the pooled covariance.

    Whitening a wide row takes as long as scoring it under two Gaussians.
    """
    origin, between, pooled = _analysis_of_variance(classes)
    variances = pooled.diagonal() + np.square(between).sum(axis=0)
    if varies(origin, variances).all() and exceeds(pooled, _AMPLE_VARIANCE * variances):
        return Coordinates(origin), pooled
    coordinates = whitening(classes)
    return coordinates, np.eye(len(coordinates.axes))


def exceeds(spread: np.ndarray, floors: np.ndarray) -> bool:
    """Tell whether `spread - diag(floors)` is positive definite."""
    excess = spread.copy()
    np.fill_diagonal(excess, spread.diagonal() - floors)
    return lapack.dpotrf(excess.T, lower=True, clean=False, overwrite_a=True)[1] == 0


def _analysis_of_variance(classes: ClassMoments) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows' mean, and B and W such that their covariance is `B'B + W`."""
    counts, means, scatters = classes
    shares = counts / counts.sum()
    origin = means[0] + shares @ (means - means[0])  # exact for a constant column
    return origin, np.sqrt(shares)[:, None] * (means - origin), scatters.sum(axis=0) / counts.sum()


def _inverse_root_and_root(covariance: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """Factor the covariance of some columns as `L L'` with L of full rank. Return `pinv(L)`, L."""
    # By way of the correlations, the columns' units do not decide what is negligible.
    deviations = np.sqrt(covariance.diagonal()[columns])
    correlations = covariance[np.ix_(columns, columns)] / np.outer(deviations, deviations)
    factor, pivots, rank, _ = lapack.dpstrf(correlations.T, NEGLIGIBLE_VARIANCE, lower=True)
    columns, deviations = columns[pivots - 1], deviations[pivots - 1]
    root = deviations[:, None] * np.tril(factor[:, :rank])
    inverse = lapack.dtrtri(root[:rank], lower=True)[0]
    if rank < len(columns):
        inverse = inverse @ _nearest_consistent(root[rank:] @ inverse, deviations)
    axes, basis = np.zeros((rank, len(covariance))), np.zeros((len(covariance), rank))
    axes[:, columns], basis[columns] = inverse, root
    return axes, basis


def _nearest_consistent(dependence: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return the map from `[a, b]` to the a of the nearest row that obeys `b = dependence @ a`.

    Weight on any other direction would add to the trace, and change no training row's score.
    """
    rank = dependence.shape[1]
    # A column in tiny units must not be corrected from another's rounding error.
    shares = np.square(dependence * deviations[:rank] / deviations[rank:, None])
    span = np.linalg.qr(np.vstack([np.eye(rank), dependence * (shares > NEGLIGIBLE_VARIANCE)]))[0]
    pull = span[:rank] @ span[rank:].T
    return np.hstack([np.eye(rank) - pull @ dependence, pull])
