"""Eq. 9: the traces of the metrics, plus C times a loss."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from distml.gmm.frame import Frame, bordered
from distml.gmm.problem import Loss, Terms

_SCALE_STEP = 3

# A metric's eigenvalues may be negative by about this share of its form's coefficients.
_ROUNDING = 1e-12


def trace_weights(frame: Frame, whiten: bool) -> np.ndarray:
    """Return the matrix whose inner product with a form is the trace of that form's metric."""
    return bordered(np.eye(len(frame.axes)) if whiten else frame.axes @ frame.axes.T)


@dataclass(frozen=True)
class Objective:
    """Each call is one pass over the rows."""

    loss: Loss
    start: np.ndarray
    trace_weights: np.ndarray
    C: float

    def __call__(self, forms: np.ndarray, smoothing: float, with_curvature: bool = False) -> Terms:
        traces = float((forms * self.trace_weights).sum())
        exact, smoothed, gradient, curvature = self.loss(forms, smoothing, with_curvature)
        return Terms(
            traces + self.C * exact,
            traces + self.C * smoothed,
            self.trace_weights + self.C * gradient,
            self.C * curvature,
        )

    @property
    def negligible(self) -> float:
        """A value that counts as zero, which the objective nears on linearly separable rows."""
        return 1e-3 * min(self.C, np.trace(self.trace_weights) / len(self.trace_weights))

    @cached_property
    def least_curvature(self) -> np.ndarray:
        """That of a few rows around each centroid, for those not at a hinge's corner yet."""
        size = self.start.shape[-1]
        place = np.broadcast_to(np.eye(size), self.start.shape).copy()
        place[..., :-1, -1:] = centroids(self.start)
        return self.C * size * place @ place.mT

    def shrunk_start(self) -> np.ndarray:
        """Shrink the start while that helps: log densities differ by far more than 1."""
        forms, value = self.start, self(self.start, 0.0).exact
        while (smaller := self(forms / _SCALE_STEP, 0.0).exact) < 0.99 * value:
            forms, value = forms / _SCALE_STEP, smaller
        return forms


def centroids(forms: np.ndarray) -> np.ndarray:
    """Return, as columns, where each form is least."""
    return -np.linalg.solve(forms[..., :-1, :-1], forms[..., :-1, -1:])


def with_ridge(forms: np.ndarray, ridge: float) -> np.ndarray:
    """Add a multiple of the identity to every metric, which changes no margin."""
    return forms + ridge * bordered(np.eye(forms.shape[-1] - 1))


def semidefinite(forms: np.ndarray, trace_weights: np.ndarray, allowance: float) -> np.ndarray:
    """Return the matrices of eq. 10 that have the same margins as some forms.

    A shared ridge, which adds `allowance` to the traces, gives every form a centroid. Then a
    shared constant raises the least theta to zero.
    """
    ridge = allowance / (trace_weights.trace() * forms[..., 0, 0].size)
    forms = with_ridge(forms, max(ridge, _ROUNDING * np.abs(forms[..., :-1, :]).max()))
    thetas = forms[..., -1:, -1:] + forms[..., -1:, :-1] @ centroids(forms)
    forms[..., -1, -1] -= thetas.min()
    return forms
