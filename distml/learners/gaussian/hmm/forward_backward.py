"""Block maths of the sum over every path of states but the true one."""

import numpy as np

from distml.kernels.jit import kernel, vector_kernel
from distml.learners.gaussian.hmm.transitions import TransitionMatrix, step_backward, step_forward

# A state this far behind a frame's best counts as no further, so that no sum underflows.
_LEAST_LOG_WEIGHT = -300.0


def rival_paths(
    scores: np.ndarray,
    codes: np.ndarray,
    edges: np.ndarray,
    transitions: np.ndarray,
    steps: TransitionMatrix,
) -> tuple[np.ndarray, np.ndarray]:
    """Sum `exp(Hamming distance + log score)` over the paths other than `codes`.

    Returns the log of each sequence's sum, and the share of it that passes through each row's
    states. `steps` are the transitions between states.
    """
    weights, peaks = _log_weights(scores, codes, edges)
    log_sums, shares = _forward_backward(
        np.exp(weights, out=weights), codes, edges, transitions, steps
    )
    return log_sums + peaks, shares


@vector_kernel
def _log_weights(
    scores: np.ndarray, codes: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `Hamming distance - score` less each row's peak, and each sequence's sum of peaks."""
    weights, peaks = np.empty(scores.shape), np.zeros(len(edges) - 1)
    for sequence in range(len(peaks)):
        for row in range(edges[sequence], edges[sequence + 1]):
            peak = -np.inf
            for state in range(scores.shape[1]):
                weights[row, state] = (state != codes[row]) - np.float64(scores[row, state])
                peak = max(peak, weights[row, state])
            for state in range(scores.shape[1]):
                weights[row, state] = max(weights[row, state] - peak, _LEAST_LOG_WEIGHT)
            peaks[sequence] += peak
    return weights, peaks


@kernel
def _forward_backward(
    weights: np.ndarray,
    codes: np.ndarray,
    edges: np.ndarray,
    transitions: np.ndarray,
    steps: TransitionMatrix,
) -> tuple[np.ndarray, np.ndarray]:
    """Paths that have left the true one are summed apart from the one that is still on it.

    Subtracting the true path afterwards would cancel just when the margin is nearly met.
    """
    off_path, on_path = np.empty_like(weights), np.empty(len(codes))
    log_sums = np.empty(len(edges) - 1)
    for sequence in range(len(log_sums)):
        rows = slice(edges[sequence], edges[sequence + 1])
        sums = (weights[rows], codes[rows], transitions, steps, off_path[rows], on_path[rows])
        log_sums[sequence] = _forward(*sums)
        _backward(*sums)
    return log_sums, off_path


@vector_kernel
def _forward(
    weights: np.ndarray,
    codes: np.ndarray,
    transitions: np.ndarray,
    steps: TransitionMatrix,
    off_path: np.ndarray,
    on_path: np.ndarray,
) -> float:
    """Fill in the paths' sums up to each row, scaled to 1, and return the log of the total."""
    n_states, log_scale = weights.shape[1], 0.0
    arrivals, true_sum, before = np.zeros(n_states), 1.0, n_states
    for t in range(len(codes)):
        if t:
            step_forward(steps, off_path[t - 1], arrivals)
        truth, total = codes[t], 0.0
        for state in range(n_states):
            leaving = true_sum * transitions[before, state] * (state != truth)
            off_path[t, state] = (arrivals[state] + leaving) * weights[t, state]
            total += off_path[t, state]
        true_sum *= transitions[before, truth] * weights[t, truth]
        total += true_sum
        for state in range(n_states):
            off_path[t, state] *= 1 / total
        on_path[t] = true_sum = true_sum / total
        log_scale, before = log_scale + np.log(total), truth
    return log_scale + np.log(off_path[-1].sum())


@vector_kernel
def _backward(
    weights: np.ndarray,
    codes: np.ndarray,
    transitions: np.ndarray,
    steps: TransitionMatrix,
    off_path: np.ndarray,
    on_path: np.ndarray,
) -> None:
    """Turn `off_path` into the posteriors of the states. No rival ends on the true path."""
    n_states = weights.shape[1]
    onward, weighted, true_sum = np.ones(n_states), np.empty(n_states), 0.0
    for t in range(len(codes) - 1, -1, -1):
        truth, before = codes[t], codes[t - 1]
        total, scale = on_path[t] * true_sum, 0.0
        for state in range(n_states):
            total += off_path[t, state] * onward[state]
            scale += weights[t, state] * onward[state]
        leaving = 0.0
        for state in range(n_states):
            off_path[t, state] *= onward[state] * (1 / total)
            weighted[state] = weights[t, state] * onward[state] * (1 / scale)
            leaving += transitions[before, state] * weighted[state] * (state != truth)
        off_path[t, truth] += on_path[t] * true_sum / total
        true_sum = leaving + transitions[before, truth] * weights[t, truth] * true_sum / scale
        step_backward(steps, weighted, onward)
