"""Sequential minimal optimisation of an SVM's dual, on a small kernel that is held whole.

A row's box constraint is given as one *bound*: its cost C, positive if it is in the class and
negative if it is not. With `y = sign(bound)`, the dual is

    maximise  y . w - w' K w / 2,  where sum(w) = 0 and each w is between 0 and its bound.

Its gradient is the *residual* `r = y - K w`. Moving weight from row j to row i pays if
`r_i > r_j`, so w is optimal once no row that can rise has a higher residual than one that can
fall. The largest such difference is the *gap*. Pairs are chosen as in LIBSVM, by the second-order
rule of Fan, Chen and Lin.
"""

from typing import Any

import numpy as np

from distml.kernels.jit import vector_kernel

# A search for the best row can use vector lanes if the row rides in the low bits of its score.
MOST_ROWS = 2**15
_ROW_BITS = MOST_ROWS - 1

# Twin rows have no curvature between them.
_LEAST_CURVATURE = np.float32(1e-12)


@vector_kernel
def barriers(weight: float, bound: float) -> tuple[float, float]:
    """Return what stands in the way of a rise, and of a fall: 0, or infinity at a bound."""
    return (0.0 if weight < max(bound, 0) else np.inf), (0.0 if weight > min(bound, 0) else np.inf)


@vector_kernel
def smo(
    kernel: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    tol: float,
    max_steps: int,
) -> int:
    """Improve `weights` and `residuals` in place, until the gap is `tol`, and count the steps."""
    no_rise, no_fall = np.empty(len(bounds), np.float32), np.empty(len(bounds), np.float32)
    for row in range(len(bounds)):
        no_rise[row], no_fall[row] = barriers(weights[row], bounds[row])
    i = _shift_residuals(residuals, 0.0, kernel[0], kernel[0], no_rise)
    for count in range(max_steps):
        j, gap = _best_partner(residuals[i] - no_rise[i], kernel[i], residuals, no_fall)
        if gap <= tol:
            return count
        ceiling, floor = max(bounds[i], 0), min(bounds[j], 0)
        room_i, room_j = ceiling - weights[i], weights[j] - floor
        step = min((residuals[i] - residuals[j]) / _curvature(kernel[i, j]), room_i, room_j)
        weights[i] = ceiling if step == room_i else weights[i] + step
        weights[j] = floor if step == room_j else weights[j] - step
        for row in (i, j):
            no_rise[row], no_fall[row] = barriers(weights[row], bounds[row])
        i = _shift_residuals(residuals, step, kernel[i], kernel[j], no_rise)
    return max_steps


@vector_kernel
def _curvature(similarity: np.floating) -> np.floating:
    """Return `K_ii + K_jj - 2 K_ij`."""
    return max(np.float32(2) * (np.float32(1) - similarity), _LEAST_CURVATURE)


@vector_kernel
def _shift_residuals(
    residuals: np.ndarray, step: float, risen: np.ndarray, fallen: np.ndarray, no_rise: np.ndarray
) -> int:
    """Account for a step, and return the row with the highest residual of those that can rise."""
    best: Any = np.iinfo(np.int64).min
    for row in range(len(residuals)):
        residuals[row] -= step * (risen[row] - fallen[row])
        bits = np.float64(residuals[row] - no_rise[row]).view(np.int64)
        rank = bits ^ np.iinfo(np.int64).max if bits < 0 else bits  # in the floats' order
        best = max(best, rank & ~_ROW_BITS | row)
    return best & _ROW_BITS


@vector_kernel
def _best_partner(
    highest: float, similarities: np.ndarray, residuals: np.ndarray, no_fall: np.ndarray
) -> tuple[np.integer, np.floating]:
    """Return the row whose fall gains most, which is by `slope^2 / curvature`, and the gap."""
    best = steepest = np.int32(0)
    for row in range(len(residuals)):
        slope = max(np.float32(highest - residuals[row]) - no_fall[row], np.float32(0))
        gain = slope * slope / np.float32(_curvature(similarities[row]))
        best = max(best, np.int32(np.float32(gain).view(np.int32) & ~_ROW_BITS | row))
        steepest = max(steepest, np.float32(slope).view(np.int32))
    return best & _ROW_BITS, np.int32(steepest).view(np.float32)
