"""The vote of the nearest rows: who wins it, where it errs, and how many should take part."""

import numpy as np

from distml.data.rows import Rows
from distml.kernels.jit import kernel
from distml.learners.preprocessing.linear import central_row, project
from distml.search.nearest import as_distances, search

USUAL_VOTERS = 3

# The error changes slowly with the size of the vote, and is flat around its least.
VOTE_SIZES = (1, 3, 5, 7, 11, 15, 21, 31, 45, 63)
_MOST_PROBES = 5000


def probe_rows(n_rows: int) -> np.ndarray:
    """Return the training rows on which the votes are tried: the same for the same count."""
    count = min(n_rows, _MOST_PROBES)
    return np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))


def best_vote_size(
    neighbors: np.ndarray, codes: np.ndarray, truth: np.ndarray, weighing: str | None = None
) -> int:
    """Given the neighbours of some rows, and their labels, say how many should vote.

    The usual three stay unless more or fewer win by over one standard error of the difference.
    """
    if neighbors.shape[1] < USUAL_VOTERS:
        return 1
    wrong = {
        size: elected(neighbors[:, :size], codes, weighing) != truth
        for size in VOTE_SIZES
        if size <= neighbors.shape[1]
    }
    best = min(wrong, key=lambda size: wrong[size].sum())
    gain = wrong[USUAL_VOTERS].sum() - wrong[best].sum()
    return best if gain > np.sqrt(np.sum(wrong[USUAL_VOTERS] != wrong[best])) else USUAL_VOTERS


def wrong_votes(
    voters: Rows,
    voter_codes: np.ndarray,
    queries: Rows,
    query_codes: np.ndarray,
    components: np.ndarray,
    k: int = USUAL_VOTERS,
) -> np.ndarray:
    """Tell which queries the vote gets wrong under the linear map `components`."""
    origin = central_row(voters)
    points, asked = (project(rows, components, origin, np.float64) for rows in (voters, queries))
    found = search(points.cached(), asked.cached(), min(k, len(points))).to_numpy()
    return elected(found, voter_codes) != query_codes


def vote_mistakes(
    rows: Rows, codes: np.ndarray, components: np.ndarray, sample: np.ndarray, held_out: np.ndarray
) -> np.ndarray:
    """The same, where voters and queries are two parts of one table."""
    voters, queries = rows.select(sample).cached(), rows.select(held_out)
    return wrong_votes(voters, codes[sample], queries, codes[held_out], components)


def elected(neighbors: np.ndarray, codes: np.ndarray, weighing: str | None = None) -> np.ndarray:
    """Return the code that each query's neighbours elect, weighed by any metric's distances."""
    votes = codes[neighbors["row"]]
    return decided(votes, vote_weights(neighbors, weighing), int(votes.max(initial=0)) + 1)[0]


def vote(
    neighbors: np.ndarray, codes: np.ndarray, classes: np.ndarray, weighing: str | None = None
) -> np.ndarray:
    return classes[elected(neighbors, codes, weighing)]


def vote_weights(neighbors: np.ndarray, weighing: str | None) -> np.ndarray:
    """Weigh against the nearest, whose distance may be 0."""
    weights = np.ones(neighbors.shape)
    if weighing is not None:
        distances = as_distances(weighing, neighbors["squared_distance"])
        np.divide(distances[:, :1], distances, out=weights, where=distances > 0)
    return weights


def decided(votes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """Return each query's winner, and the most voters, nearest first, that give no tie."""
    outcome = np.empty((2, len(votes)), np.int64)
    _count(votes, weights, np.zeros(n_classes), outcome)
    return outcome


@kernel
def _count(votes: np.ndarray, weights: np.ndarray, totals: np.ndarray, outcome: np.ndarray) -> None:
    for query in range(len(votes)):
        most, leader = 0.0, -1
        for place in range(votes.shape[1]):
            label = votes[query, place]
            totals[label] += weights[query, place]
            if totals[label] > most:
                most, leader = totals[label], label
            elif totals[label] == most and label != leader:
                leader = -1
            if leader >= 0:
                outcome[0, query], outcome[1, query] = leader, place + 1
        for place in range(votes.shape[1]):
            totals[votes[query, place]] = 0
