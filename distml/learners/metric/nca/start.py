"""Where NCA starts, and what it is pulled towards: a map that suits unseen classes too."""

import numpy as np
from scipy.sparse import csr_array

from distml.data.rows import Rows
from distml.learners.preprocessing.moments import moments

# The share of the scatter within the classes that is replaced by its mean over all directions.
_SHRINKAGE = 0.5


def whitening(centred: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return a symmetric map that evens out the classes' shrunk scatter, to a mean square of 1."""
    counts = np.bincount(codes)
    shares = csr_array(((1 / counts[codes]).astype(centred.dtype), (codes, np.arange(len(codes)))))
    within = moments(Rows.from_array(centred - (shares @ centred)[codes])).scatter
    values, vectors = np.linalg.eigh(within)
    values = (1 - _SHRINKAGE) * values + (_SHRINKAGE * values.mean() or 1.0)
    matrix = vectors / np.sqrt(values) @ vectors.T
    scatter = moments(Rows.from_array(centred)).scatter
    return matrix / (np.sqrt(np.vdot(matrix @ scatter, matrix) / len(centred)) or 1.0)


def leading_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """Return the identity, or `count` principal axes that keep the rows' mean square."""
    if count == rows.shape[1]:
        return np.eye(count)
    values, vectors = np.linalg.eigh(moments(Rows.from_array(rows)).scatter)
    kept = values[-count:].sum()
    return vectors.T[: -count - 1 : -1] * (np.sqrt(values.sum() / kept) if kept > 0 else 1.0)
