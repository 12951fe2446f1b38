"""Block maths of the sequences' hinges: their sum, its gradient and its curvature."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from distml.kernels.jit import kernel
from distml.learners.gaussian.hmm.forward_backward import rival_paths
from distml.learners.gaussian.hmm.transitions import TransitionMatrix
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
    batch: Sequences, scores: np.ndarray, transitions: np.ndarray, steps: TransitionMatrix
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each sequence's `log sum over s != y of exp(hamming(s, y) + S(s)) - S(y)`.

    Also return the posterior of each row's states under that sum, and the components' shares.
    """
    state_scores, shares = soft_minimum(scores)
    log_sums, posteriors = rival_paths(state_scores, batch.codes, batch.edges, transitions, steps)
    return log_sums - _true_path_scores(batch, scores, transitions), posteriors, shares


@kernel
def _true_path_scores(batch: Sequences, scores: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    totals = np.zeros(len(batch.edges) - 1)
    for sequence in range(len(totals)):
        before = len(transitions) - 1
        for row in range(batch.edges[sequence], batch.edges[sequence + 1]):
            state = batch.codes[row]
            own_score = scores[row, state, batch.components[row]]
            totals[sequence] += np.log(transitions[before, state]) - own_score
            before = state
    return totals


def hinge_terms(
    transitions: np.ndarray,
    batches: Iterable[Sequences],
    matrices: np.ndarray,
    smoothing: float,
    order: int,
) -> Terms:
    """Sum the hinges of every sequence."""
    scorer, steps, losses = Scorer(matrices), TransitionMatrix.of(transitions[:-1]), np.zeros(2)
    derivatives = zero_derivatives(matrices.shape, order)
    for batch in batches:
        violated, *posteriors = violations(batch, scorer(batch.vectors), transitions, steps)
        slopes = hinges(violated, np.ones(len(violated)), smoothing, losses)[0]
        for is_second, sums in enumerate(derivatives[:order]):
            _add_derivative(batch, slopes, *posteriors, bool(is_second), sums)
    return Terms(losses[0], losses[1], *derivatives)


@kernel
def _add_derivative(
    batch: Sequences,
    slopes: np.ndarray,
    posteriors: np.ndarray,
    shares: np.ndarray,
    is_second: bool,
    sums: np.ndarray,
) -> None:
    """Add `v v'` times the derivative by each row's scores, unless that is lost in rounding."""
    n_rows, n_states, n_components = shares.shape
    rows, least = np.arange(n_rows, dtype=np.uint32), np.finfo(shares.dtype).eps
    starts, weights = np.array([0, n_rows]), np.empty((n_rows, n_components), shares.dtype)
    for state in range(n_states):
        for sequence, slope in enumerate(slopes):
            for row in range(batch.edges[sequence], batch.edges[sequence + 1]):
                for component in range(n_components):
                    posterior = posteriors[row, state] * shares[row, state, component]
                    is_true = batch.codes[row] == state and batch.components[row] == component
                    variance = _FRAMES_MOVING_TOGETHER * posterior * (1 - posterior)
                    weight = slope * (variance if is_second else is_true - posterior)
                    weights[row, component] = weight if abs(weight) > least else 0.0
        add_scatter(batch.vectors, starts, rows, weights, sums[state : state + 1])
