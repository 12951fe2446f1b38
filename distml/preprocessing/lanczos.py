"""A few leading eigenvectors of a large semidefinite matrix, with a proof that none was missed.

ARPACK restarts from random vectors that older SciPy cannot seed, so its bits would not repeat.
"""

import numpy as np
from scipy.linalg import blas, eigh_tridiagonal, lapack

_EPSILON = np.finfo(np.float64).eps
_STEPS_PER_CHECK = 32


def leading_pairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Return rising eigenvalues and their vectors as columns, as exact as a dense solver's.

    None means that they were not found in the time that such a solver would take.
    """
    size, scale = len(matrix), matrix.trace()
    basis, diagonal, beside = np.empty((size // 4, size)), [], []
    vector = np.random.default_rng(0).standard_normal(size)
    for step in range(1, len(basis) + 1):
        basis[step - 1] = vector / np.linalg.norm(vector)
        vector = blas.dsymv(1 / (scale or 1.0), matrix.T, basis[step - 1])
        diagonal.append(vector @ basis[step - 1])
        for known in (basis[:step][-2:], basis[:step]):  # the recurrence, and then its rounding
            vector -= known @ vector @ known
        beside.append(np.linalg.norm(vector))
        if beside[-1] <= _EPSILON * diagonal[0]:  # no direction is left to go on in
            return None
        if step > count and step % _STEPS_PER_CHECK == 0:
            values, mixes = (part[..., -count:] for part in eigh_tridiagonal(diagonal, beside[:-1]))
            if beside[-1] * np.abs(mixes[-1]).max() <= _EPSILON * values[-1]:  # the worst residual
                values, vectors = scale * np.maximum(values, 0), basis[:step].T @ mixes
                return (values, vectors) if _are_leading(matrix, values, vectors) else None
    return None


def _are_leading(matrix: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> bool:
    """Tell whether no other eigenvalue exceeds these. Lanczos can miss a repeated one."""
    excess = blas.dsyrk(1.0, vectors * np.sqrt(values), -1.0, matrix.T)
    excess[np.diag_indices_from(excess)] += values[0] + np.sqrt(len(matrix)) * _EPSILON * values[-1]
    return lapack.dpotrf(excess, clean=False, overwrite_a=True)[1] == 0
