"""Unconstrained parameters for the matrices, in which the Hessian is near the identity.

A score is `z'Mz + 2b'z + c` with `M = L'L`, where z is the row whitened by that matrix's own
curvature. The free b and c make this the closure of the semidefinite matrices of eq. 10, up to a
constant that all scores share. The infimum of eq. 9 usually lies on that closure, where a square
root of the whole matrix would have to grow without bound.
"""

import numpy as np

from distml.gmm.scores.coordinates import affine_matrix, symmetric
from distml.preprocessing.stacks import side_by_side

# Rows of L that are near zero are scaled as if they held this share of the mean eigenvalue.
_DAMPING = 0.3

# Curvature is summed in float32, which can leave a variance of zero slightly negative.
_LEAST_VARIANCE = 1e-4


class SquareRoots:
    """Maps a displacement, shaped like the matrices, to matrices. Zero gives the starting ones.

    `gradient` is the objective's there, and `curvature` sums `v v'` times the objective's second
    derivative by each score. L sits where M does, and b in the last column.
    """

    def __init__(self, matrices: np.ndarray, gradient: np.ndarray, curvature: np.ndarray) -> None:
        self._whiten, bends = principal_whitening(curvature, gradient)
        unwhiten = np.linalg.inv(self._whiten)
        self._origin = unwhiten.mT @ matrices @ unwhiten
        values, vectors = np.linalg.eigh(self._origin[..., :-1, :-1])
        values = np.maximum(values, 0)
        self._origin[..., :-1, :-1] = np.sqrt(values)[..., None] * vectors.mT
        self._origin[..., -1, -1] += values.sum(axis=-1)
        # The Hessian's diagonal. In L it is that of the scores, plus the bend of `L'L` itself.
        stiffness = np.broadcast_to(curvature[..., -1:, -1:], matrices.shape).copy()
        stiffness[..., :-1, :] *= 4
        stiffness[..., :-1, :-1] *= values[..., None] + _DAMPING * values.mean()
        stiffness[..., :-1, :-1] += 2 * np.abs(bends)[..., None, :]
        self._scales = stiffness**-0.5
        self._flops = 6 * matrices[0].size * matrices.shape[-1]

    def matrices(self, displacement: np.ndarray) -> np.ndarray:
        """Return the matrices at a displacement."""
        return side_by_side(_matrices, *self._at(displacement), flops_per_item=self._flops)

    def pull_back(self, displacement: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Turn a gradient by the matrices into the gradient by the displacement."""
        stacks = (*self._at(displacement), gradient)
        return self._scales * side_by_side(_pull_back, *stacks, flops_per_item=self._flops)

    def _at(self, displacement: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._origin + self._scales * displacement, self._whiten


def _matrices(parameters: np.ndarray, whiten: np.ndarray) -> np.ndarray:
    root, local = parameters[..., :-1, :-1], parameters.copy()
    local[..., :-1, :-1] = root.mT @ root
    local[..., -1, :-1] = local[..., :-1, -1]
    # Without its mean, `z'Mz` no longer moves together with c.
    local[..., -1, -1] -= local[..., :-1, :-1].trace(0, -2, -1)
    return symmetric(whiten.mT @ local @ whiten)


def _pull_back(parameters: np.ndarray, whiten: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    local = whiten @ gradient @ whiten.mT
    local[..., :-1, :-1] = 2 * parameters[..., :-1, :-1] @ _by_metric(local)
    local[..., :-1, -1] *= 2
    local[..., -1, :-1] = 0
    return local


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
    bends, rotations = np.linalg.eigh(_by_metric(whiten @ gradient @ whiten.mT))
    return affine_matrix(rotations.mT @ inverse_roots, means), bends
