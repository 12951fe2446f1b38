"""Classification by a vote of the nearest rows."""

from typing import Any, Self

import numpy as np

from distml.core.labels import Classifier, encode_labels
from distml.core.options import check_count
from distml.core.stored import Stored
from distml.data.inputs import deliver, fitting
from distml.kernels.jit import kernel
from distml.learners.neighbors.nearest import NearestNeighbors, Searching, owned


class Voting(Searching, Classifier):
    """Predictions by the labels `classes_[codes_]` of the training rows."""

    classes_: np.ndarray
    codes_: np.ndarray

    _stored = Stored("classes_", "codes_")

    def predict(self, X: Any) -> Any:
        """Return each row's label, lazily for a dask array."""
        found = self._search(X)
        classes = self.classes_
        labels = found.map(vote, self.codes_, classes, tail=(), dtype=classes.dtype, rowwise=True)
        return deliver(labels, X)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote that decides `predict`."""
        found = self._search(X)
        tail = (len(self.classes_),)
        return deliver(
            found.map(_shares, self.codes_, *tail, tail=tail, dtype=float, rowwise=True), X
        )


class KNeighborsClassifier(Voting, NearestNeighbors):
    """Give each query the commonest label among its exact Euclidean neighbours.

    A tied vote is taken again without the farthest neighbour, until one label wins.

    Parameters
    ----------
    n_neighbors : int
        How many neighbours vote.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the rows and their labels."""
        check_count("n_neighbors", self.n_neighbors)
        with fitting(self, X) as rows:
            self.classes_, self.codes_ = encode_labels(y, len(rows))
            self.rows_ = owned(rows)
        return self


def vote(neighbors: np.ndarray, codes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the class that each query's neighbours elect."""
    return classes[_decide(codes[neighbors["row"]], len(classes))[0]]


def _shares(neighbors: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    votes = codes[neighbors["row"]]
    n_voters = _decide(votes, n_classes)[1]
    queries, places = np.nonzero(np.arange(votes.shape[1]) < n_voters[:, None])
    counts = np.zeros((len(votes), n_classes))
    np.add.at(counts, (queries, votes[queries, places]), 1)
    return counts / n_voters[:, None]


@kernel
def _decide(votes: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's winner, and the most voters, nearest first, that give no tie."""
    winners, n_voters = np.empty(len(votes), np.int64), np.empty(len(votes), np.int64)
    counts = np.zeros(n_classes, np.int64)
    for query in range(len(votes)):
        most, leader = 0, -1
        for place, label in enumerate(votes[query]):
            counts[label] += 1
            if counts[label] >= most:
                most, leader = counts[label], label if counts[label] > most else -1
            if leader >= 0:
                winners[query], n_voters[query] = leader, place + 1
        for label in votes[query]:
            counts[label] = 0
    return winners, n_voters
