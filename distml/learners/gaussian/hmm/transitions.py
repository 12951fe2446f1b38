"""Transitions between states: how they are counted, and one step through them.

Most transitions among many states never occur in training, and so share the least probability of
their row. A step then needs only that floor and a list of the others, and is still exact.
"""

from typing import NamedTuple

import numpy as np

from distml.kernels.jit import kernel, vector_kernel

# Counted for every transition, so that one which training lacks stays possible.
_PRIOR_COUNT = 0.1

# A listed transition takes as long as this many entries of the whole matrix.
_LISTING_COST = 16


def count_transitions(codes: np.ndarray, edges: np.ndarray, n_states: int) -> np.ndarray:
    """Return the probabilities of the transitions in labelled sequences."""
    counts = np.full((n_states + 1, n_states), _PRIOR_COUNT)
    _add_transitions(codes, edges, counts)
    return counts / counts.sum(axis=1, keepdims=True)


@kernel
def _add_transitions(codes: np.ndarray, edges: np.ndarray, counts: np.ndarray) -> None:
    for sequence in range(len(edges) - 1):
        counts[-1, codes[edges[sequence]]] += 1
        for row in range(edges[sequence] + 1, edges[sequence + 1]):
            counts[codes[row - 1], codes[row]] += 1


class TransitionMatrix(NamedTuple):
    """A square matrix. If `is_sparse`, it equals its rows' floors except at the listed places."""

    matrix: np.ndarray
    is_sparse: bool
    floors: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> "TransitionMatrix":
        floors = matrix.min(axis=1)
        sources, targets = np.divmod(np.flatnonzero(matrix > floors[:, None]), len(matrix))
        is_sparse = _LISTING_COST * len(sources) < matrix.size
        return cls(matrix, is_sparse, floors, sources, targets, matrix[sources, targets])


@vector_kernel
def step_forward(steps: TransitionMatrix, before: np.ndarray, after: np.ndarray) -> None:
    """Set `after = before @ matrix`."""
    if not steps.is_sparse:
        np.dot(before, steps.matrix, after)
        return
    after[:] = np.dot(before, steps.floors)
    for index, source in enumerate(steps.sources):
        after[steps.targets[index]] += before[source] * (steps.values[index] - steps.floors[source])


@vector_kernel
def step_backward(steps: TransitionMatrix, after: np.ndarray, before: np.ndarray) -> None:
    """Set `before = matrix @ after`."""
    if not steps.is_sparse:
        np.dot(steps.matrix, after, before)
        return
    np.multiply(steps.floors, after.sum(), before)
    for index, source in enumerate(steps.sources):
        before[source] += after[steps.targets[index]] * (steps.values[index] - steps.floors[source])


@vector_kernel
def best_step(log_steps: TransitionMatrix, before: np.ndarray, after: np.ndarray) -> None:
    """Set `after[j]` to the greatest `before[i] + matrix[i, j]`."""
    after[:] = (before + log_steps.floors).max()
    if log_steps.is_sparse:
        for index, target in enumerate(log_steps.targets):
            score = before[log_steps.sources[index]] + log_steps.values[index]
            after[target] = max(after[target], score)
        return
    matrix = log_steps.matrix
    for source, score in enumerate(before):
        for target in range(len(after)):
            after[target] = max(after[target], score + matrix[source, target])
