"""Classification by a vote of the nearest rows."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from distml.core.labels import Classifier, encode_labels, merged_classes
from distml.core.options import check_choice, check_count
from distml.core.stored import Stored
from distml.data.inputs import deliver, fitting, query_rows
from distml.data.owned import appended, owned
from distml.kernels.jit import kernel
from distml.learners.neighbors.nearest import Searching
from distml.search.index import METRICS
from distml.search.nearest import as_distances


class Voting(Searching, Classifier):
    """Predictions by the labels `classes_[codes_]` of the training rows."""

    weights: str = "uniform"
    classes_: np.ndarray
    codes_: np.ndarray

    _stored = Stored("classes_", "codes_")

    def predict(self, X: Any) -> Any:
        """Return each row's label, lazily for a dask array."""
        found, classes = self._search(X), self.classes_
        arguments = (self.codes_, classes, self._weighing())
        return deliver(found.map(vote, *arguments, tail=(), dtype=classes.dtype, rowwise=True), X)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote that decides `predict`."""
        found, tail = self._search(X), (len(self.classes_),)
        arguments = (self.codes_, *tail, self._weighing())
        return deliver(found.map(_shares, *arguments, tail=tail, dtype=float, rowwise=True), X)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows that vote, after the earlier ones. A fitted metric stays as it is.

        Labels may be new. `classes` names any that have no rows yet. The first call is a `fit`.
        """
        if not hasattr(self, "rows_"):
            return self.fit(X, y)._expect(classes)
        rows = query_rows(self, X)
        named, codes = encode_labels(y, len(rows), min_classes=1, any_number=True)
        rows, codes = appended(self.rows_, rows), self._expect(classes)._add_classes(named)[codes]
        self.rows_, self.codes_ = rows, np.concatenate([self.codes_, codes])
        self._after_adding()
        return self

    def _expect(self, classes: Any) -> Self:
        if classes is not None:
            self._add_classes(
                encode_labels(classes, len(classes), min_classes=1, any_number=True)[0]
            )
        return self

    def _add_classes(self, classes: np.ndarray) -> np.ndarray:
        """Make room for some classes, and return their codes."""
        merged, earlier, added = merged_classes(self.classes_, classes)
        if len(merged) > len(self.classes_):
            self._check_new_class(classes[~np.isin(added, earlier)].tolist()[0])
            self.classes_, self.codes_ = merged, earlier[self.codes_]
        return added

    def _check_new_class(self, name: Any) -> None:
        """Raise if the model cannot take a class that it was not fitted on."""

    def _after_adding(self) -> None:
        """Bring up to date whatever else the model holds for each row."""

    def _weighing(self) -> str | None:
        """Return the metric whose distances weigh the votes, if any does."""
        check_choice("weights", self.weights, ("uniform", "distance"))
        if self.weights == "distance" and self.metric == "inner_product":
            raise ValueError(
                "weights='distance' needs distances of 0 or more, and metric='inner_product' "
                "gives negative ones; use metric='cosine' or weights='uniform'"
            )
        return self.metric if self.weights == "distance" else None


@dataclass(eq=False, repr=False)
class KNeighborsClassifier(Voting, BaseEstimator):
    """Give each query the commonest label among its exact neighbours.

    A tied vote is taken again without the farthest neighbour, until one label wins.

    Parameters
    ----------
    n_neighbors : int
        How many neighbours vote.
    weights : {"uniform", "distance"}
        Whether votes are equal, or weigh 1 / distance. Then neighbours at distance 0 vote alone.
    metric : {"euclidean", "cosine", "inner_product"}
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    """

    n_neighbors: int = 3
    _: KW_ONLY
    weights: str = "uniform"
    metric: str = "euclidean"

    _stored = Stored(earlier={"weights": "uniform", "metric": "euclidean"})

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the rows and their labels."""
        return self._start(X, y, min_classes=2)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows that vote, after the earlier ones.

        Labels may be new, and all alike. `classes` names any that have no rows yet.
        """
        if hasattr(self, "rows_"):
            return super().partial_fit(X, y, classes)
        return self._start(X, y, min_classes=1)._expect(classes)

    def _start(self, X: Any, y: Any, min_classes: int) -> Self:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("metric", self.metric, METRICS)
        self._weighing()
        with fitting(self, X) as rows:
            labels = encode_labels(y, len(rows), min_classes=min_classes, any_number=True)
            self.rows_, (self.classes_, self.codes_) = owned(rows), labels
        return self


def vote(
    neighbors: np.ndarray, codes: np.ndarray, classes: np.ndarray, weighing: str | None = None
) -> np.ndarray:
    """Return the class that each query's neighbours elect, weighed by any metric's distances."""
    return classes[_decide(codes[neighbors["row"]], _weights(neighbors, weighing), len(classes))[0]]


def _shares(
    neighbors: np.ndarray, codes: np.ndarray, n_classes: int, weighing: str | None
) -> np.ndarray:
    votes, weights = codes[neighbors["row"]], _weights(neighbors, weighing)
    weights *= np.arange(votes.shape[1]) < _decide(votes, weights, n_classes)[1][:, None]
    cells = votes + n_classes * np.arange(len(votes))[:, None]
    totals = np.bincount(cells.ravel(), weights.ravel(), len(votes) * n_classes)
    return totals.reshape(-1, n_classes) / weights.sum(axis=1, keepdims=True)


def _weights(neighbors: np.ndarray, weighing: str | None) -> np.ndarray:
    """Weigh against the nearest, whose distance may be 0."""
    weights = np.ones(neighbors.shape)
    if weighing is not None:
        distances = as_distances(weighing, neighbors["squared_distance"])
        np.divide(distances[:, :1], distances, out=weights, where=distances > 0)
    return weights


def _decide(votes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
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
