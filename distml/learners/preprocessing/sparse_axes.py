"""Centred sparse rows as a linear operator, for a PCA that never makes them dense."""

import inspect
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, eigsh


class Centred(NamedTuple):
    """The matrix `sparse - left right'`: rows less a point, or the transpose of that."""

    sparse: Any
    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, matrix: csr_array, point: np.ndarray) -> Self:
        """Columns that are mostly filled are centred outright, so an offset costs no precision.

        That at most doubles them. In the others the mean is no larger than the spread.
        """
        n_rows, n_columns = matrix.shape
        filled = np.flatnonzero(2 * np.bincount(matrix.indices, minlength=n_columns) > n_rows)
        starts = np.arange(n_rows + 1) * len(filled)
        stored = np.tile(point[filled], n_rows), np.tile(filled, n_rows), starts
        rest = point.copy()
        rest[filled] = 0
        shifted = matrix.astype(float) - csr_array(stored, matrix.shape) if len(filled) else matrix
        return cls(shifted.astype(float, copy=False), np.ones(n_rows), rest)

    @property
    def T(self) -> "Centred":
        return Centred(self.sparse.T, self.right, self.left)

    def times(self, other: np.ndarray) -> np.ndarray:
        product = self.sparse @ other
        product -= np.multiply.outer(self.left, self.right @ other)
        return product

    def squared_norm(self) -> float:
        cross = self.left @ (self.sparse @ self.right)
        both = (self.left @ self.left) * (self.right @ self.right)
        return float(self.sparse.data @ self.sparse.data - 2 * cross + both)

    def gram(self) -> np.ndarray:
        """Return the products of its columns with each other."""
        gram = (self.sparse.T @ self.sparse).toarray()
        cross = self.sparse.T @ self.left - (self.left @ self.left) / 2 * self.right
        gram -= np.outer(cross, self.right)
        gram -= np.outer(self.right, cross)
        return gram

    def leading_eigenvectors(self, count: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Return those of `gram` without forming it, by Lanczos' method, to machine precision."""
        size, trace, back = self.sparse.shape[1], self.squared_norm(), self.T
        if trace == 0:  # ARPACK cannot start
            return np.zeros(count), np.eye(count, size), trace
        gram = LinearOperator((size, size), lambda v: back.times(self.times(v)), dtype=float)
        random = np.random.default_rng(0)
        # From SciPy 1.17 on, the restarts that rows of low rank need have a generator of their own.
        seeded = {"rng": random} if "rng" in inspect.signature(eigsh).parameters else {}
        values, vectors = eigsh(gram, count, v0=random.standard_normal(size), **seeded)
        return np.maximum(values[::-1], 0), vectors.T[::-1].copy(), trace


def column_means(matrix: csr_array) -> np.ndarray:
    """The second pass removes the rounding of the first."""
    n_rows, n_columns = matrix.shape
    mean = np.bincount(matrix.indices, matrix.data, n_columns) / n_rows
    n_zeros = n_rows - np.bincount(matrix.indices, minlength=n_columns)
    errors = np.bincount(matrix.indices, matrix.data - mean[matrix.indices], n_columns)
    return mean + (errors - n_zeros * mean) / n_rows
