"""Block maths of the sequences' hinges: their sum, its gradient and its curvature."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from distml.learners.gaussian.hmm.forward_backward import rival_paths
from distml.learners.gaussian.hmm.transitions import previous_states
from distml.learners.gaussian.margin.hinge import Terms, hinges, zero_derivatives
from distml.learners.gaussian.scores.all_pairs import Scorer
from distml.learners.gaussian.scores.classifier import soft_minimum
from distml.learners.gaussian.scores.listed_pairs import add_scatter

# Neighbouring frames change state together, which stiffens the loss by about this factor.
_FRAMES_MOVING_TOGETHER = 4


class Sequences(NamedTuple):
    """Some whole sequences."""

    vectors: np.ndarray
    codes: np.ndarray
    components: np.ndarray
    edges: np.ndarray


def violations(
    batch: Sequences, scores: np.ndarray, transitions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each sequence's `log sum over s != y of exp(hamming(s, y) + S(s)) - S(y)`.

    Also returns the posterior of each row's components under that sum.
    """
    _, codes, components, edges = batch
    state_scores, shares = soft_minimum(scores)
    log_sums, posteriors = rival_paths(state_scores, codes, edges, transitions)
    steps = np.log(transitions[previous_states(codes, edges, scores.shape[1]), codes])
    true_terms = steps - scores[np.arange(len(codes)), codes, components]
    return log_sums - np.add.reduceat(true_terms, edges[:-1]), posteriors[..., None] * shares


def hinge_terms(
    transitions: np.ndarray,
    batches: Iterable[Sequences],
    matrices: np.ndarray,
    smoothing: float,
    order: int,
) -> Terms:
    """Sum the hinges of every sequence."""
    scorer, losses = Scorer(matrices), np.zeros(2)
    gradient, curvature = zero_derivatives(matrices.shape, order)
    for batch in batches:
        violated, posteriors = violations(batch, scorer(batch.vectors), transitions)
        slopes = hinges(violated, np.ones(len(violated)), smoothing, losses)[0]
        row_slopes = np.repeat(slopes, np.diff(batch.edges))
        if order > 1:
            variances = _FRAMES_MOVING_TOGETHER * posteriors * (1 - posteriors)
            _add_dense_scatter(batch.vectors, row_slopes, variances, curvature)
        if order > 0:
            posteriors[np.arange(len(row_slopes)), batch.codes, batch.components] -= 1
            _add_dense_scatter(batch.vectors, -row_slopes, posteriors, gradient)
    return Terms(losses[0], losses[1], gradient, curvature)


def _add_dense_scatter(
    vectors: np.ndarray, row_weights: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add `row weight * weight * v v'` for every row and matrix, unless it is lost in rounding."""
    n_rows, n_states, n_components = weights.shape
    listed = np.multiply(
        weights.swapaxes(0, 1), row_weights[:, None], dtype=vectors.dtype, order="C"
    )
    listed *= np.abs(listed) > np.finfo(listed.dtype).eps
    members = np.tile(np.arange(n_rows, dtype=np.uint32), n_states)
    starts = n_rows * np.arange(n_states + 1)
    add_scatter(vectors, starts, members, listed.reshape(-1, n_components), sums)
