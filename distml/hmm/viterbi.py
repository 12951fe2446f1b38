"""The most probable path of states through each sequence."""

from dataclasses import replace

import numpy as np

from distml.engine.graph import Call
from distml.engine.rows import Rows
from distml.gmm.scores.classifier import class_scores, scoring_spans
from distml.gmm.scores.coordinates import Coordinates
from distml.hmm.sequences import edges_within, whole_sequences
from distml.jit import kernel, vector_kernel


def decode(
    rows: Rows,
    edges: np.ndarray,
    coordinates: Coordinates,
    matrices: np.ndarray,
    transitions: np.ndarray,
) -> Rows:
    """Lazily find each sequence's best path."""
    spans, parts = whole_sequences(scoring_spans(rows, matrices), edges), []
    for span in spans:
        scores = Call(class_scores, rows.span(*span), coordinates, matrices)
        parts.append(Call(best_paths, scores, edges_within(edges, *span), transitions))
    return replace(Rows.from_parts(parts, spans, (), np.intp), guards=rows.guards)


@kernel
def best_paths(scores: np.ndarray, edges: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Return the states of least summed score, less log transitions (Viterbi)."""
    steps, costs = -np.log(transitions), np.empty_like(scores)
    states = np.empty(len(scores), np.intp)
    for sequence in range(len(edges) - 1):
        start, stop = edges[sequence], edges[sequence + 1]
        costs[start] = scores[start] + steps[-1]
        for t in range(start + 1, stop):
            _cheapest_arrivals(costs[t - 1], steps, costs[t])
            costs[t] += scores[t]
        states[stop - 1] = costs[stop - 1].argmin()
        for t in range(stop - 2, start - 1, -1):
            states[t] = (costs[t] + steps[:-1, states[t + 1]]).argmin()
    return states


@vector_kernel
def _cheapest_arrivals(costs: np.ndarray, steps: np.ndarray, arrivals: np.ndarray) -> None:
    arrivals[:] = np.inf
    for before in range(len(costs)):
        cost = costs[before]
        for state in range(len(costs)):
            arrivals[state] = min(arrivals[state], cost + steps[before, state])
