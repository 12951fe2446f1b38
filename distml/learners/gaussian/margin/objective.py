"""Eq. 9: the traces of the metrics, plus C times a loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from distml.learners.gaussian.margin.hinge import Terms
from distml.learners.gaussian.scores.coordinates import Coordinates, bordered

_SCALE_STEP = 3
_STRETCHES = 1 + 2.0 ** np.arange(-14, 1)

# A metric's eigenvalues may be negative by about this share of its matrix's coefficients.
_ROUNDING = 1e-12


def trace_weights(coordinates: Coordinates, whiten: bool) -> np.ndarray:
    """Return the matrix whose inner product with an A is the trace of its M."""
    return bordered(
        np.eye(len(coordinates.axes)) if whiten else coordinates.axes @ coordinates.axes.T
    )


@dataclass(frozen=True)
class Objective:
    """Each call is one pass over the rows."""

    loss: Callable[[np.ndarray, float, int], Terms]
    start: np.ndarray
    trace_weights: np.ndarray
    C: float

    def __call__(self, matrices: np.ndarray, smoothing: float, order: int = 1) -> Terms:
        return self.with_traces(matrices, self.loss(matrices, smoothing, order))

    def with_traces(self, matrices: np.ndarray, hinges: Terms) -> Terms:
        """Return the objective's terms, given those of the loss. Its curvature is not scaled."""
        traces = float(np.vdot(matrices.sum(axis=(0, 1)), self.trace_weights))
        gradient = self.C * hinges.gradient
        gradient += self.trace_weights
        exact, smoothed = (traces + self.C * float(loss) for loss in hinges[:2])
        return Terms(exact, smoothed, gradient, hinges.curvature)

    def preconditioner(self, terms: Terms) -> np.ndarray:
        """Return the curvature, with that of a few rows around each centroid in case it is 0."""
        size = self.start.shape[-1]
        place = np.broadcast_to(np.eye(size), self.start.shape).copy()
        place[..., :-1, -1:] = centroids(self.start)
        return self.C * (terms.curvature + size * place @ place.mT)

    def value(self, matrices: np.ndarray) -> float:
        """Return the objective with its exact hinges."""
        return self(matrices, 0.0, order=0).exact

    @property
    def negligible(self) -> float:
        """A value that counts as zero, which the objective nears on linearly separable rows."""
        return 1e-3 * min(self.C, np.trace(self.trace_weights) / len(self.trace_weights))

    def shrunk_start(self) -> np.ndarray:
        """Shrink the start while that helps: log densities differ by far more than 1."""
        matrices, value = self.start, self.value(self.start)
        while (smaller := self.value(matrices / _SCALE_STEP)) < 0.99 * value:
            matrices, value = matrices / _SCALE_STEP, smaller
        return matrices

    def stretched(self, matrices: np.ndarray) -> tuple[np.ndarray, float]:
        """Widen all the margins while that helps, which mends small violations. Add the value."""
        best, value = matrices, self.value(matrices)
        for stretch in _STRETCHES:
            if (trial := self.value(stretch * matrices)) >= value:
                break
            best, value = stretch * matrices, trial
        return best, value


def centroids(matrices: np.ndarray) -> np.ndarray:
    """Return, as columns, the r of eq. 10, where each score is least."""
    return -np.linalg.solve(matrices[..., :-1, :-1], matrices[..., :-1, -1:])


def with_ridge(matrices: np.ndarray, ridge: float) -> np.ndarray:
    """Add a multiple of the identity to every metric, which changes no margin."""
    return matrices + ridge * bordered(np.eye(matrices.shape[-1] - 1))


def semidefinite(matrices: np.ndarray, trace_weights: np.ndarray, allowance: float) -> np.ndarray:
    """Return semidefinite matrices (eq. 10) with the same margins as some whose metrics are.

    A shared ridge, which adds `allowance` to the traces, gives every matrix a centroid. Then a
    shared constant raises the least theta to zero.
    """
    ridge = allowance / (trace_weights.trace() * matrices[..., 0, 0].size)
    matrices = with_ridge(matrices, max(ridge, _ROUNDING * np.abs(matrices[..., :-1, :]).max()))
    thetas = matrices[..., -1:, -1:] + matrices[..., -1:, :-1] @ centroids(matrices)
    matrices[..., -1, -1] -= thetas.min()
    return matrices
