"""Classes scored by their components, and the decision that the scores lead to."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from distml.core.labels import Classifier
from distml.core.stored import Stored
from distml.data.inputs import deliver, query_rows
from distml.data.rows import Rows
from distml.data.wild import Fences, Ordinary, ordinary_rows
from distml.learners.gaussian.scores.all_pairs import Scorer
from distml.learners.gaussian.scores.coordinates import Coordinates
from distml.runtime.partitions import Span, even_spans, partition_count, task_count

# This many vectors, and their scores, stay in a core's cache.
PIECE_ROWS = 4096


def piece_spans(n_rows: int) -> list[Span]:
    """Cut a block into pieces."""
    return [(first, min(first + PIECE_ROWS, n_rows)) for first in range(0, n_rows, PIECE_ROWS)]


def soft_minimum(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `-log sum exp(-scores)` over the last axis, and each score's share of that sum."""
    if scores.shape[-1] == 1:
        return scores[..., 0], np.ones_like(scores)
    # NumPy reduces a short last axis slowly, so the components are moved to the front.
    shares = np.moveaxis(scores, -1, 0).copy()
    least = shares.min(axis=0)
    np.exp(np.subtract(least, shares, out=shares), out=shares)
    total = shares.sum(axis=0)
    return least - np.log(total), np.ascontiguousarray(np.moveaxis(shares / total, 0, -1))


def class_scores(
    block: np.ndarray, coordinates: Coordinates, matrices: np.ndarray, radius: float = np.inf
) -> np.ndarray:
    """Return the scores of eq. 7 in float64, with a soft minimum over each class's components.

    A vector that is longer than `radius` scores 0 for all of them.
    """
    scorer, scores = Scorer(matrices), np.empty((len(block), len(matrices)))
    for start, stop in piece_spans(len(block)):
        vectors = coordinates.lift(block[start:stop])
        scores[start:stop] = soft_minimum(scorer(vectors))[0]
        if radius < np.inf:
            scores[start:stop][np.vecdot(vectors, vectors) > radius**2] = 0
    return scores


def scoring_spans(rows: Rows, matrices: np.ndarray) -> list[Span]:
    """Cut rows into blocks that are small enough to hold with their scores, and worth a task."""
    widest = (len(rows), max(rows.shape[1], len(matrices)))
    return even_spans(len(rows), max(partition_count(widest), task_count(widest, matrices.size)))


def map_scores(
    rows: Rows,
    coordinates: Coordinates,
    matrices: np.ndarray,
    finish: Callable[..., np.ndarray],
    *arguments: Any,
    tail: tuple[int, ...] = (),
    dtype: DTypeLike = np.float64,
) -> Rows:
    """Lazily apply `finish(class scores, *arguments)` to the blocks of some rows."""
    spans = scoring_spans(rows, matrices)
    scores = rows.map(
        class_scores, coordinates, matrices, tail=(len(matrices),), dtype=float, spans=spans
    )
    return scores.map(finish, *arguments, tail=tail, dtype=dtype, spans=spans)


class QuadraticModel(Classifier, BaseEstimator):
    """Holds coordinates and the matrices in them, as the plain values that model files name."""

    classes_: np.ndarray

    _stored = Stored(
        "classes_",
        "set_aside_",
        private={"frame": "_frame", "forms": "_forms", "fences": "_fences"},
        earlier={"set_aside_": np.empty(0, np.intp), "fences": ()},
    )

    def _ordinary(self, rows: Rows, codes: np.ndarray) -> Ordinary:
        """Set aside the rows with wild values, and remember those values for later rows."""
        ordinary = ordinary_rows(rows, codes, type(self).__name__)
        self.set_aside_, self._fences = ordinary.set_aside, tuple(ordinary.fences)
        return ordinary

    def _imputed(self, rows: Rows) -> Rows:
        """Take a value like the wild ones of training as missing, and put the median there."""
        return Fences(*self._fences).impute(rows)

    def _keep(self, coordinates: Coordinates, matrices: np.ndarray) -> None:
        self._frame, self._forms = tuple(coordinates), matrices

    def _kept(self) -> tuple[Coordinates, np.ndarray]:
        return Coordinates(*self._frame), self._forms


class QuadraticClassifier(QuadraticModel):
    """Predicts the class that gives a row the least score."""

    def predict(self, X: Any) -> Any:
        """Return each row's class, in the shape (n_rows,); lazily for a dask array."""
        rows, classes = query_rows(self, X), self.classes_
        return deliver(self._map(rows, _best_labels, classes, dtype=classes.dtype), X)

    def decision_function(self, X: Any) -> Any:
        """Return minus the scores, in the shape (n_rows, n_classes); lazily for a dask array.

        With two classes it is one value a row, which is positive for the second class.
        """
        rows = query_rows(self, X)
        if len(self.classes_) == 2:
            return deliver(self._map(rows, _lead_of_second), X)
        return deliver(self._map(rows, np.negative, tail=self.classes_.shape), X)

    def _map(self, rows: Rows, *arguments: Any, **shape: Any) -> Rows:
        return map_scores(self._imputed(rows), *self._kept(), *arguments, **shape)


def _best_labels(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return classes[scores.argmin(axis=1)]


def _lead_of_second(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] - scores[:, 1]
