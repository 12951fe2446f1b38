"""Where NCA starts, and what it is pulled towards: a map that suits unseen classes too."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from distml.core.span import span_basis
from distml.data.rows import Rows
from distml.learners.preprocessing.moments import moments
from distml.runtime.products import products

# The share of the scatter within the classes that is replaced by its mean over all directions.
_SHRINKAGE = 0.5


class Whitening(NamedTuple):
    """A symmetric map that evens out the classes' shrunk scatter, to a mean square of 1.

    With more columns than rows, no step leaves the rows' span. So `matrix` maps coordinates in a
    `basis` of that, and every other direction is only multiplied by `elsewhere`.
    """

    matrix: np.ndarray
    basis: np.ndarray | None
    elsewhere: float

    def components(self, parameters: np.ndarray, count: int) -> np.ndarray:
        """Turn a map of whitened rows into one of centred rows, with `count` outputs."""
        inner = parameters @ self.matrix
        if self.basis is None:
            return inner
        if count == len(inner):
            return inner @ self.basis.T
        change = self.basis @ (inner - self.elsewhere * np.eye(len(inner))) @ self.basis.T
        change[np.diag_indices(count)] += self.elsewhere
        return change


def fits_in_span(n_rows: int, n_columns: int, n_components: int) -> bool:
    """Principal axes beyond the rows' count would lie outside their span."""
    return n_rows < n_columns and not n_rows < n_components < n_columns


def whitened(
    centred: np.ndarray, codes: np.ndarray, n_components: int, scale: float
) -> tuple[np.ndarray, Whitening]:
    """Return the rows in float32, under their whitening times `scale`."""
    (n_rows, n_columns), basis = centred.shape, None
    if fits_in_span(n_rows, n_columns, n_components):
        basis = span_basis(centred.astype(np.float64))
        centred = centred @ basis
    counts = np.bincount(codes)
    shares = csr_array(((1 / counts[codes]).astype(centred.dtype), (codes, np.arange(len(codes)))))
    within = moments(Rows.from_array(centred - (shares @ centred)[codes])).scatter
    values, vectors = np.linalg.eigh(within)
    floor = _SHRINKAGE * values.sum() / n_columns or 1.0
    matrix = vectors / np.sqrt((1 - _SHRINKAGE) * values + floor) @ vectors.T
    scatter = moments(Rows.from_array(centred)).scatter
    scale /= np.sqrt(np.vdot(matrix @ scatter, matrix) / n_rows) or 1.0
    matrix *= scale
    rows = products(centred, matrix.astype(centred.dtype)).astype(np.float32, copy=False)
    return rows, Whitening(matrix, basis, scale / np.sqrt(floor))


def leading_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """Return the identity, or `count` principal axes that keep the rows' mean square."""
    if count == rows.shape[1]:
        return np.eye(count)
    values, vectors = np.linalg.eigh(moments(Rows.from_array(rows)).scatter)
    kept = values[-count:].sum()
    return vectors.T[: -count - 1 : -1] * (np.sqrt(values.sum() / kept) if kept > 0 else 1.0)
