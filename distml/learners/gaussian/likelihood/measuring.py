"""The classes' moments, with no variance that is only rounding and none that rounding hides.

A covariance holds sixteen digits of squares, so it loses a direction that is a ten-millionth of
its columns, such as the seconds between two Unix times. Such columns are measured again, less
what the others explain of them.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve, solve_triangular

from distml.data.constant import rounding_share, varying_columns
from distml.data.rows import Rows
from distml.learners.gaussian.likelihood.whitening import analysis_of_variance, total_root
from distml.learners.gaussian.scores.coordinates import Coordinates
from distml.learners.preprocessing.linear import project
from distml.learners.preprocessing.moments import ClassMoments, class_moments, moments

# A column is measured again if the others leave less than this share of its variance.
_FAINT_VARIANCE = 1e-8


class Measured(NamedTuple):
    """Rows and their moments. `shear` made them from the user's rows, if they differ."""

    rows: Rows
    classes: ClassMoments
    shear: Coordinates | None = None


def measure(rows: Rows, codes: np.ndarray, weights: np.ndarray | None) -> Measured:
    """Make one pass, or a few if some columns nearly depend on others."""
    classes = class_moments(rows, codes, weights=weights)
    mean, between, pooled, variances = analysis_of_variance(classes)
    if not (varies := varying_columns(rows, mean, variances)).any():
        raise ValueError("all the rows of X are the same, so no class can be told apart")
    shear = None
    if len(rows) > varies.sum():
        root, columns = total_root(between, pooled, np.flatnonzero(varies), _FAINT_VARIANCE)
        shear = _shear(rows, root, columns, mean, np.abs(mean) + np.sqrt(variances))
    if shear is not None:
        rows = project(rows, shear.axes, shear.origin, np.float64)
        classes = class_moments(rows, codes, weights=weights)
    classes.means[:, ~varies] = classes.means[0, ~varies]
    classes.scatters[:, ~varies] = classes.scatters[:, :, ~varies] = 0
    return Measured(rows, classes, shear)


def _shear(
    rows: Rows, root: np.ndarray, columns: np.ndarray, mean: np.ndarray, sizes: np.ndarray
) -> Coordinates | None:
    """Replace the columns past the rank of `root` by their residuals, where those are real."""
    rank = root.shape[1]
    if rank == len(columns):
        return None
    leading, dependent, axes = columns[:rank], columns[rank:], np.eye(len(mean))
    slopes = solve_triangular(root[:rank], root[rank:].T, lower=True, trans="T").T
    axes[np.ix_(dependent, leading)] = -slopes
    rounding = rounding_share(rows.dtype) * np.abs(axes[dependent]) @ sizes
    residuals = axes[dependent] / rounding[:, None]
    spread = moments(project(rows, residuals, mean, np.float64), diagonal=True).scatter
    if (spread <= len(rows)).all():
        return None
    # The slopes are inexact and the residuals may repeat one another, so only what is new counts.
    both = np.vstack([axes[leading] / np.linalg.norm(root[:rank], axis=1)[:, None], residuals])
    scatter = moments(project(rows, both, mean, np.float64)).scatter / len(rows)
    old, mixed, new = scatter[:rank, :rank], scatter[:rank, rank:], scatter[rank:, rank:]
    new = new - mixed.T @ solve(old, mixed, assume_a="pos")
    if (largest := new.diagonal().max()) <= 1:
        return None
    _, pivots, n_real, _ = lapack.dpstrf(new, max(1, 1e-14 * largest))
    unreal = dependent[pivots[n_real:] - 1]
    axes[unreal] = np.eye(len(mean))[unreal]
    return Coordinates(mean, axes, 2 * np.eye(len(mean)) - axes)
