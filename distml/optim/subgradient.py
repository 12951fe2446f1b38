"""Projected subgradient descent over positive semidefinite matrices, as the paper has it."""

from typing import NamedTuple

import numpy as np

from distml.optim.lbfgs import Objective

_GROWTH, _SHRINKAGE = 1.01, 0.5


class Iterates(NamedTuple):
    """The last point, the step size to go on with, and the lowest point passed."""

    parameters: np.ndarray
    step_size: float
    best: np.ndarray
    best_loss: float


def nearest_psd(matrices: np.ndarray) -> np.ndarray:
    """Clip the negative eigenvalues of a symmetric matrix, or of each in a stack."""
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.mT


def first_step_size(start: np.ndarray, gradient: np.ndarray) -> float:
    """Return the step that moves by 1% of the parameters' norm."""
    return float(0.01 * np.linalg.norm(start) / (np.linalg.norm(gradient) or 1.0))


def projected_subgradient(
    objective: Objective, start: np.ndarray, *, n_steps: int, step_size: float | None = None
) -> Iterates:
    """Take steps that grow by 1% after a fall and halve after a rise."""
    point, (loss, gradient) = start, objective(start)
    best, best_loss = point, loss
    if step_size is None:
        step_size = first_step_size(start, gradient)
    for _ in range(n_steps):
        point, previous_loss = nearest_psd(point - step_size * gradient), loss
        loss, gradient = objective(point)
        step_size *= _GROWTH if loss < previous_loss else _SHRINKAGE
        if loss < best_loss:
            best, best_loss = point, loss
    return Iterates(point, step_size, best, best_loss)
