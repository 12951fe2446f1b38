"""The coordinates that models are fitted and applied in, and the vectors of rows in them."""

from typing import Any, NamedTuple

import numpy as np

from distml.kernels.jit import kernel
from distml.runtime.products import products


class Coordinates(NamedTuple):
    """Maps a row x to the vector `[axes @ (x - origin), 1]`, or without axes to `[x - origin, 1]`.

    The columns of `basis` lead back: `axes @ basis` is the identity.
    """

    origin: np.ndarray
    axes: Any = None
    basis: Any = None

    def lift(self, block: np.ndarray) -> np.ndarray:
        """Return the vectors of some rows."""
        vectors = np.empty((len(block), 1 + len(self.origin if self.axes is None else self.axes)))
        vectors[:, -1] = 1
        if self.axes is None:
            return _subtract_row(block, self.origin, vectors)
        deviations = _subtract_row(block, self.origin, np.empty(block.shape))
        np.matmul(deviations, self.axes.T, out=vectors[:, :-1])
        return vectors

    def enter(self, means: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Express the rows' means, and their scatters or covariances, in these coordinates."""
        if self.axes is None:
            return means - self.origin, spreads
        return (means - self.origin) @ self.axes.T, products(self.axes, spreads, self.axes.T)

    def leave(self, means: np.ndarray, spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Undo `enter`, in coordinates that have axes."""
        return self.origin + means @ self.basis.T, products(self.basis, spreads, self.basis.T)

    def after(self, first: "Coordinates | None") -> "Coordinates":
        """Return the coordinates of rows that go through `first`, and then through these."""
        if first is None:
            return self
        origin = first.origin + first.basis @ self.origin
        if self.axes is None:
            return first._replace(origin=origin)
        return Coordinates(origin, self.axes @ first.axes, first.basis @ self.basis)

    def on_rows(self, matrices: np.ndarray) -> np.ndarray:
        """Return the matrices that give, on `[x, 1]`, the scores of these on the vector of x."""
        lift = affine_matrix(self.axes, self.origin)
        return symmetric(products(lift.T, matrices, lift))


@kernel
def _subtract_row(block: np.ndarray, row: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Fill the leading columns of `out`. NumPy is slow on short rows and on mixed types."""
    for index in range(len(block)):
        for column in range(len(row)):
            out[index, column] = block[index, column] - row[column]
    return out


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
