"""The most probable path of states through each sequence."""

from collections.abc import Callable
from typing import Any

import numpy as np

from distml.data.rows import Rows
from distml.data.table import Table
from distml.kernels.jit import kernel
from distml.learners.gaussian.hmm.transitions import TransitionMatrix, best_step
from distml.learners.gaussian.scores.classifier import class_scores, scoring_leaf_rows
from distml.learners.gaussian.scores.coordinates import Coordinates

# A row this many times further out than any Gaussian's rows is no evidence of its state.
_IMPLAUSIBLE = 30


def plausible_radius(gaussians: np.ndarray) -> float:
    """Return a length that no real vector nears, given the maximum-likelihood matrices."""
    covariances = np.linalg.inv(2 * gaussians[..., :-1, :-1])
    means = covariances @ (2 * gaussians[..., :-1, -1:])
    squares = np.linalg.trace(covariances) + np.square(means).sum(axis=(-2, -1))
    return _IMPLAUSIBLE * float(np.sqrt(squares.max()))


def decode(
    decoder: Callable[..., np.ndarray],
    rows: Rows,
    edges: np.ndarray,
    coordinates: Coordinates,
    matrices: np.ndarray,
    transitions: np.ndarray,
    radius: float,
    tail: tuple[int, ...],
    dtype: Any,
) -> Rows:
    """Lazily apply a function like `best_paths`. Rows beyond `radius` favour no state."""
    table, leaf_rows = Table(rows, sequence_edges=edges), scoring_leaf_rows(matrices)
    emissions = (coordinates, matrices, radius)
    return table.map(
        _decoded, decoder, emissions, transitions, tail=tail, dtype=dtype, leaf_rows=leaf_rows
    )


def _decoded(
    block: np.ndarray, edges: np.ndarray, decoder: Any, emissions: Any, transitions: np.ndarray
) -> np.ndarray:
    return decoder(class_scores(block, *emissions), edges, transitions)


def best_paths(scores: np.ndarray, edges: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Return the states of the greatest sum of log transitions, less scores."""
    logs, sums = np.log(transitions), _log_emissions(scores)
    _add_best_arrivals(sums, edges, logs[-1], TransitionMatrix.of(logs[:-1]))
    return _trace_back(sums, edges, logs)


def max_marginals(scores: np.ndarray, edges: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Return the log score of the best path through each row's states, greatest on the best one."""
    logs, emissions = np.log(transitions), _log_emissions(scores)
    forward, backward = emissions.copy(), emissions[::-1].copy()
    _add_best_arrivals(forward, edges, logs[-1], TransitionMatrix.of(logs[:-1]))
    steps_back = TransitionMatrix.of(logs[:-1].T.copy())
    _add_best_arrivals(backward, edges[-1] - edges[::-1], np.zeros(len(logs) - 1), steps_back)
    return forward + backward[::-1] - emissions


def _log_emissions(scores: np.ndarray) -> np.ndarray:
    """Measure from each row's best, or one row's huge scores would leave the sums no digits."""
    return scores.min(axis=1, keepdims=True) - scores


@kernel
def _add_best_arrivals(
    sums: np.ndarray, edges: np.ndarray, starts: np.ndarray, steps: TransitionMatrix
) -> None:
    """`sums` begin as log emissions, and become those of the best path to each row and state."""
    arrivals = np.empty(len(starts))
    for sequence in range(len(edges) - 1):
        sums[edges[sequence]] += starts
        for t in range(edges[sequence] + 1, edges[sequence + 1]):
            best_step(steps, sums[t - 1], arrivals)
            sums[t] += arrivals


@kernel
def _trace_back(sums: np.ndarray, edges: np.ndarray, logs: np.ndarray) -> np.ndarray:
    states = np.empty(len(sums), np.intp)
    for sequence in range(len(edges) - 1):
        start, stop = edges[sequence], edges[sequence + 1]
        states[stop - 1] = sums[stop - 1].argmax()
        for t in range(stop - 2, start - 1, -1):
            states[t] = (sums[t] + logs[:-1, states[t + 1]]).argmax()
    return states
