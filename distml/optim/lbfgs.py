"""L-BFGS whose curvature memory is a plain value, so that it can outlive a round."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from distml.kernels.jit import kernel

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

# Pairs of (change in parameters, change in gradient), oldest first, scaled to a product of 1.
Memory = tuple[tuple[np.ndarray, np.ndarray], ...]

_MEMORY_PAIRS = 10
_SUFFICIENT_DECREASE = 1e-4
_FLATTENING = 0.9
_MAX_TRIALS = 25
_STALL_STEPS = 3


class Descent(NamedTuple):
    """Where a solver ended. `converged` is false if it ran out of steps."""

    parameters: np.ndarray
    loss: float
    n_steps: int
    converged: bool
    memory: Memory = ()


def lbfgs(
    objective: Objective,
    start: np.ndarray,
    *,
    max_steps: int,
    tol: float,
    memory: Memory = (),
    first_step: float = 0.1,
) -> Descent:
    """Minimise until three steps together gain less than `tol` of the loss.

    With no memory, the first trial moves by `first_step` of the parameters' norm.
    """
    point, (loss, gradient) = start, objective(start)
    losses = [loss]
    for step in range(max_steps):
        if not np.linalg.norm(gradient):
            return Descent(point, loss, step, True, memory)
        if memory:
            direction = -_inverse_hessian_times(gradient, memory)
        else:
            length = first_step * (np.linalg.norm(point) or 1.0)
            direction = -gradient * (length / np.linalg.norm(gradient))
        found = _line_search(objective, point, loss, np.vdot(gradient, direction), direction)
        if found is None:
            if not memory:
                return Descent(point, loss, step, True)
            memory = ()  # it may describe an earlier objective
            continue
        move, change = found[0] - point, found[2] - gradient
        curvature = np.vdot(move, change)
        if curvature > 1e-10 * np.linalg.norm(move) * np.linalg.norm(change):
            pair = (move.ravel() / np.sqrt(curvature), change.ravel() / np.sqrt(curvature))
            memory = (*memory, pair)[-_MEMORY_PAIRS:]
        point, loss, gradient = found
        losses.append(loss)
        if len(losses) > _STALL_STEPS and losses[-1 - _STALL_STEPS] - loss <= tol * abs(loss):
            return Descent(point, loss, step + 1, True, memory)
    return Descent(point, loss, max_steps, False, memory)


def _inverse_hessian_times(gradient: np.ndarray, memory: Memory) -> np.ndarray:
    """The two-loop recursion."""
    result, weights = gradient.astype(np.float64).ravel(), []
    for move, change in reversed(memory):
        weights.append(np.vdot(move, result))
        _add_multiple(result, -weights[-1], change)
    result /= np.vdot(memory[-1][1], memory[-1][1])
    for move, change in memory:
        _add_multiple(result, weights.pop() - np.vdot(change, result), move)
    return result.reshape(gradient.shape)


@kernel
def _add_multiple(total: np.ndarray, factor: float, vector: np.ndarray) -> None:
    """SciPy's `daxpy` would hold the GIL, and NumPy would make a copy."""
    for index in range(len(total)):
        total[index] += factor * vector[index]


def _line_search(
    objective: Objective, point: np.ndarray, loss: float, slope: float, direction: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """Find a point that is lower by enough, and if it comes easily, where the slope is flatter."""
    size, best, has_overshot = 1.0, None, False
    for _ in range(_MAX_TRIALS if slope < 0 else 0):
        trial = point + size * direction
        trial_loss, gradient = objective(trial)
        if trial_loss <= loss + _SUFFICIENT_DECREASE * size * slope:
            if best is not None and trial_loss >= best[1]:
                break
            best = (trial, trial_loss, gradient)
            if has_overshot or np.vdot(gradient, direction) >= _FLATTENING * slope:
                break
            size *= 4
        elif best is not None:
            break
        else:
            parabola_minimum = -slope * size / (2 * (trial_loss - loss - slope * size))
            size *= np.clip(np.nan_to_num(parabola_minimum), 0.1, 0.5)
            has_overshot = True
    return best
