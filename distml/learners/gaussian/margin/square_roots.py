"""Unconstrained parameters for the matrices, in which the Hessian is near the identity.

A score is `z'Mz + 2b'z + c` with `M = L'L`, where z is the row whitened by that matrix's own
curvature. The free b and c make this the closure of the semidefinite matrices of eq. 10, up to a
constant that all scores share. The infimum of eq. 9 usually lies on that closure, where a square
root of the whole matrix would have to grow without bound.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from distml.kernels.jit import vector_kernel
from distml.learners.gaussian.scores.coordinates import affine_matrix
from distml.runtime.jobs import on_threads

# Rows of L that are near zero are scaled as if they held this share of the mean eigenvalue.
_DAMPING = 0.3

# Curvature is summed in float32, which can leave a variance of zero slightly negative.
_LEAST_VARIANCE = 1e-4

# Some tenths of a millisecond.
_PART_PRODUCTS = 2**22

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
        stacks = (displacement, self._origin, self._scales, self._whiten)
        matrices, roots, factors = _on_stacks(_from_roots, *stacks)

        def pull_back(gradient: np.ndarray) -> np.ndarray:
            return _on_stacks(_to_roots, gradient, roots, factors, self._scales, self._whiten)[0]

        return matrices, pull_back


def _on_stacks(function: Callable[..., Any], *stacks: np.ndarray) -> list[np.ndarray]:
    """Apply a kernel to stacks of matrices, a part on each thread if they are large."""
    shape = stacks[0].shape
    flat = [np.ascontiguousarray(stack).reshape(-1, *shape[-2:]) for stack in stacks]
    if (count := min(len(flat[0]), flat[0].size * shape[-1] // _PART_PRODUCTS)) < 2:
        return [result.reshape(shape) for result in function(*flat)]
    jobs = zip(*(np.array_split(stack, count) for stack in flat), strict=True)
    results = zip(*on_threads(function, jobs, flat[0].size), strict=True)
    return [np.concatenate(parts).reshape(shape) for parts in results]


@vector_kernel
def _from_roots(
    displacement: np.ndarray, origin: np.ndarray, scales: np.ndarray, whiten: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the matrices, each L within a border of zeros, and each L as a map of vectors."""
    matrices, roots, factors = np.empty_like(origin), np.empty_like(origin), np.empty_like(origin)
    last = origin.shape[1] - 1
    for index in range(len(origin)):
        matrix, root, to_z, trace = matrices[index], roots[index], whiten[index], 0.0
        for a in range(last + 1):
            for b in range(last + 1):
                root[a, b] = origin[index, a, b] + scales[index, a, b] * displacement[index, a, b]
        linear, constant = root[:, last].copy(), root[last, last]
        root[last, last] = linear[last] = 0.0
        for a in range(last):
            root[a, last] = root[last, a] = 0.0
            for b in range(last):
                trace += root[a, b] ** 2
        np.dot(root, to_z, factors[index])
        np.dot(factors[index].T, factors[index], matrix)
        for a, value in enumerate(np.dot(linear, to_z)):
            matrix[a, last] += value
            matrix[last, a] += value
        matrix[last, last] += constant - trace  # without its mean, z'Mz no longer moves with c
    return matrices, roots, factors


@vector_kernel
def _to_roots(
    gradient: np.ndarray,
    roots: np.ndarray,
    factors: np.ndarray,
    scales: np.ndarray,
    whiten: np.ndarray,
) -> tuple[np.ndarray]:
    """Return the gradient by the displacement."""
    results, through_z, last = np.empty_like(roots), np.empty_like(roots[0]), roots.shape[1] - 1
    for index in range(len(roots)):
        result, by_constant = results[index], gradient[index, last, last]
        np.dot(gradient[index], whiten[index].T, through_z)
        np.dot(factors[index], through_z, result)
        for a in range(last):
            result[a, last], result[last, a] = through_z[last, a], 0.0
            for b in range(last + 1):
                own = result[a, b] - by_constant * roots[index, a, b]
                result[a, b] = 2 * scales[index, a, b] * own
        result[last, last] = scales[index, last, last] * by_constant
    return (results,)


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
