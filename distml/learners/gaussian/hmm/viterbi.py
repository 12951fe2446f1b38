"""The most probable path of states through each sequence."""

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
    rows: Rows,
    edges: np.ndarray,
    coordinates: Coordinates,
    matrices: np.ndarray,
    transitions: np.ndarray,
    radius: float,
) -> Rows:
    """Lazily find each sequence's best path. Rows beyond `radius` favour no state."""
    table, model = Table(rows, sequence_edges=edges), (coordinates, matrices, transitions, radius)
    return table.map(
        _decoded, *model, tail=(), dtype=np.intp, leaf_rows=scoring_leaf_rows(matrices)
    )


def _decoded(
    block: np.ndarray,
    edges: np.ndarray,
    coordinates: Coordinates,
    matrices: np.ndarray,
    transitions: np.ndarray,
    radius: float,
) -> np.ndarray:
    return best_paths(class_scores(block, coordinates, matrices, radius), edges, transitions)


def best_paths(scores: np.ndarray, edges: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Return the states of the greatest sum of log transitions, less scores."""
    logs = np.log(transitions)
    # One row's huge scores would leave the sums no digits for the rest of its sequence.
    emissions = scores.min(axis=1, keepdims=True) - scores
    return _viterbi(emissions, edges, logs[-1], TransitionMatrix.of(logs[:-1]))


@kernel
def _viterbi(
    sums: np.ndarray, edges: np.ndarray, starts: np.ndarray, steps: TransitionMatrix
) -> np.ndarray:
    """`sums` begin as log emissions, and become those of the best path to each row and state."""
    states, arrivals = np.empty(len(sums), np.intp), np.empty(len(starts))
    for sequence in range(len(edges) - 1):
        start, stop = edges[sequence], edges[sequence + 1]
        sums[start] += starts
        for t in range(start + 1, stop):
            best_step(steps, sums[t - 1], arrivals)
            sums[t] += arrivals
        states[stop - 1] = sums[stop - 1].argmax()
        for t in range(stop - 2, start - 1, -1):
            states[t] = (sums[t] + steps.matrix[:, states[t + 1]]).argmax()
    return states
