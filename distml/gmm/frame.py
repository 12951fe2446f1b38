"""The coordinates that models are fitted and applied in: whitened, with a 1 appended."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from distml.preprocessing.moments import Moments, merge_moments

# A variance this far below the largest is rounding error.
NEGLIGIBLE_VARIANCE = 1e-12

# The share of the total variance that is assumed in a direction where no class varies.
_STAND_IN_VARIANCE = 1e-6


class Frame(NamedTuple):
    """Maps a row x to the vector `[axes @ (x - origin), 1]`.

    Directions in which the training rows do not vary are left out, so a constant or repeated
    column changes nothing. The columns of `basis` lead back: `axes @ basis` is the identity.
    """

    origin: np.ndarray
    axes: np.ndarray
    basis: np.ndarray

    def lift(self, block: np.ndarray) -> np.ndarray:
        """Return the vectors of some rows."""
        vectors = np.ones((len(block), len(self.axes) + 1))
        vectors[:, :-1] = (block - self.origin) @ self.axes.T
        return vectors

    def forms_on_rows(self, forms: np.ndarray) -> np.ndarray:
        """Return the matrices that give, on `[x, 1]`, the scores of `forms` on the vector of x."""
        lift = affine_matrix(self.axes, self.origin)
        return symmetric(lift.T @ forms @ lift)


def whitening(classes: Sequence[Moments]) -> Frame:
    """Return the frame in which rows have mean zero, and unit covariance within their classes.

    Whitening by all the rows instead would let one distant class flatten the others.
    """
    origin, axes, basis = _total_whitening(reduce(merge_moments, classes))
    pooled = sum(each.scatter for each in classes) / sum(each.n_rows for each in classes)
    variances, directions = np.linalg.eigh(axes @ pooled @ axes.T)
    deviations = np.sqrt(np.where(variances < NEGLIGIBLE_VARIANCE, _STAND_IN_VARIANCE, variances))
    return Frame(origin, (directions / deviations).T @ axes, basis @ (directions * deviations))


def _total_whitening(moments: Moments) -> Frame:
    n_rows, mean, scatter = moments
    deviations = np.sqrt(np.diag(scatter) / n_rows)
    varies = deviations > 4 * np.finfo(np.float64).eps * np.abs(mean)
    if not varies.any():
        raise ValueError(f"all {n_rows} rows of X are the same, so no class can be told apart")
    # By way of the correlations, the columns' units do not decide what is negligible.
    scales = np.divide(1, deviations, out=np.zeros_like(mean), where=varies)
    variances, directions = np.linalg.eigh(scatter / n_rows * np.outer(scales, scales))
    kept = variances > NEGLIGIBLE_VARIANCE * variances[-1]
    axes = (directions[:, kept] / np.sqrt(variances[kept])).T * scales
    # Weight on a direction without variance would add to the trace and change no score.
    unused = np.linalg.qr(directions[:, ~kept] * np.where(varies, scales, 1)[:, None])[0]
    basis = deviations[:, None] * directions[:, kept] * np.sqrt(variances[kept])
    return Frame(mean, axes - axes @ unused @ unused.T, basis)


def affine_matrix(linear: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Return the matrix, or a stack of them, that maps `[x, 1]` to `[linear (x - origin), 1]`."""
    matrix = bordered(linear)
    matrix[..., :-1, -1:] = -linear @ origin[..., None]
    matrix[..., -1, -1] = 1
    return matrix


def bordered(matrices: np.ndarray) -> np.ndarray:
    """Append a row and a column of zeros to each matrix."""
    result = np.zeros((*matrices.shape[:-2], matrices.shape[-2] + 1, matrices.shape[-1] + 1))
    result[..., :-1, :-1] = matrices
    return result


def symmetric(matrices: np.ndarray) -> np.ndarray:
    """Remove the asymmetry that rounding leaves."""
    return (matrices + matrices.mT) / 2
