"""Unconstrained parameters for the matrices, in which the Hessian is near the identity.

A score is `z'Mz + 2b'z + c` with `M = L'L`, where z is the row whitened by that matrix's own
curvature. The free b and c make this the closure of the semidefinite matrices of eq. 10, up to a
constant that all scores share. The infimum of eq. 9 usually lies on that closure, where a square
root of the whole matrix would have to grow without bound.
"""

from collections.abc import Callable

import numpy as np

from distml.learners.gaussian.scores.coordinates import affine_matrix
from distml.runtime.jobs import on_threads
from distml.runtime.products import products

# Rows of L that are near zero are scaled as if they held this share of the mean eigenvalue.
_DAMPING = 0.3

# Curvature is summed in float32, which can leave a variance of zero slightly negative.
_LEAST_VARIANCE = 1e-4

PullBack = Callable[[np.ndarray], np.ndarray]


class SquareRoots:
    """Maps a displacement, shaped like the matrices, to matrices. Zero gives the starting ones.

    `gradient` is the objective's there, and `curvature` sums `v v'` times the objective's second
    derivative by each score. L sits where M does, and b in the last column.
    """

    def __init__(self, matrices: np.ndarray, gradient: np.ndarray, curvature: np.ndarray) -> None:
        self.shape = matrices.shape
        jobs = zip(matrices, gradient, curvature, strict=True)
        parts = map(np.array, zip(*on_threads(_principal_roots, jobs, matrices.size), strict=True))
        self._whiten, self._origin, values, gradient_eigenvalues = parts
        self._origin[..., -1, -1] += values.sum(axis=-1)
        # The Hessian's diagonal. In L it is that of the scores, plus the curvature of `L'L` itself.
        diagonal = np.broadcast_to(curvature[..., -1:, -1:], matrices.shape).copy()
        diagonal[..., :-1, :] *= 4
        diagonal[..., :-1, :-1] *= values[..., None] + _DAMPING * values.mean()
        diagonal[..., :-1, :-1] += 2 * np.abs(gradient_eigenvalues)[..., None, :]
        self._scales = diagonal**-0.5

    def __call__(self, displacement: np.ndarray) -> tuple[np.ndarray, PullBack]:
        """Return the matrices, and what turns a gradient by them into one by the displacement."""
        parameters, to_z = self._origin + self._scales * displacement, self._whiten[..., :-1, :]
        root, linear = parameters[..., :-1, :-1], parameters[..., :-1, -1:].mT @ to_z
        factor = products(root, to_z)
        matrices = products(factor.mT, factor)
        matrices[..., -1:, :] += linear
        matrices[..., :, -1:] += linear.mT
        # Without its mean, `z'Mz` no longer moves together with c.
        matrices[..., -1, -1] += parameters[..., -1, -1] - np.square(root).sum(axis=(-2, -1))

        def pull_back(gradient: np.ndarray) -> np.ndarray:
            result, by_constant = np.zeros_like(gradient), gradient[..., -1:, -1:]
            through_z = products(factor, gradient, to_z.mT)
            result[..., :-1, :-1] = 2 * (through_z - by_constant * root)
            result[..., :-1, -1:] = 2 * to_z @ gradient[..., -1:]
            result[..., -1:, -1:] = by_constant
            return self._scales * result

        return matrices, pull_back


def _principal_roots(
    matrices: np.ndarray, gradient: np.ndarray, curvature: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return the maps to z, the matrices on z with L for M, and M's and its gradient's spectra."""
    whiten, gradient_eigenvalues = principal_whitening(curvature, gradient)
    unwhiten = np.linalg.inv(whiten)
    rooted = unwhiten.mT @ matrices @ unwhiten
    values, vectors = np.linalg.eigh(rooted[..., :-1, :-1])
    values = np.maximum(values, 0)
    rooted[..., :-1, :-1] = np.sqrt(values)[..., None] * vectors.mT
    return whiten, rooted, values, gradient_eigenvalues


def _by_metric(gradient: np.ndarray) -> np.ndarray:
    """Return the gradient by M, where the constant term is `c - trace(M)`."""
    return gradient[..., :-1, :-1] - gradient[..., -1:, -1:] * np.eye(gradient.shape[-1] - 1)


def principal_whitening(curvature: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return maps that whiten `curvature` and make the gradient by M diagonal, and the diagonal."""
    moments = curvature / curvature[..., -1:, -1:]
    means = moments[..., :-1, -1]
    covariances = moments[..., :-1, :-1] - means[..., :, None] * means[..., None, :]
    variances, axes = np.linalg.eigh(covariances)
    inverse_roots = axes.mT / np.sqrt(np.maximum(variances, _LEAST_VARIANCE))[..., None]
    whiten = affine_matrix(inverse_roots, means)
    gradient_eigenvalues, rotations = np.linalg.eigh(_by_metric(whiten @ gradient @ whiten.mT))
    return affine_matrix(rotations.mT @ inverse_roots, means), gradient_eigenvalues
