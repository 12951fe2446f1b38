"""Fitted forms applied to rows, lazily and in float64."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from distml.engine.partitions import Span, even_spans, partition_count, task_count
from distml.engine.rows import Rows
from distml.gmm.forms import Scorer, soft_minimum
from distml.gmm.frame import Frame
from distml.inputs import deliver, query_rows
from distml.labels import Classifier

# This many vectors, and their scores, stay in a core's cache.
PIECE_ROWS = 4096


def piece_spans(n_rows: int) -> list[Span]:
    """Cut a block into pieces."""
    return [(first, min(first + PIECE_ROWS, n_rows)) for first in range(0, n_rows, PIECE_ROWS)]


def class_scores(block: np.ndarray, frame: Frame, forms: np.ndarray) -> np.ndarray:
    """Return the soft minimum of each class's scores (eq. 7), in the shape (n_rows, n_classes)."""
    scorer, scores = Scorer(forms), np.empty((len(block), len(forms)))
    for start, stop in piece_spans(len(block)):
        scores[start:stop] = soft_minimum(scorer(frame.lift(block[start:stop])))[0]
    return scores


def scoring_spans(rows: Rows, forms: np.ndarray) -> list[Span]:
    """Cut rows into blocks that are small enough to hold with their scores, and worth a task."""
    widest = (len(rows), max(rows.shape[1], len(forms)))
    return even_spans(len(rows), max(partition_count(widest), task_count(widest, forms.size)))


def map_scores(
    rows: Rows,
    frame: Frame,
    forms: np.ndarray,
    finish: Callable[..., np.ndarray],
    *arguments: Any,
    tail: tuple[int, ...] = (),
    dtype: DTypeLike = np.float64,
) -> Rows:
    """Lazily apply `finish(class scores, *arguments)` to the blocks of some rows."""
    spans = scoring_spans(rows, forms)
    scores = rows.map(class_scores, frame, forms, tail=(len(forms),), dtype=float, spans=spans)
    return scores.map(finish, *arguments, tail=tail, dtype=dtype, spans=spans)


class QuadraticClassifier(Classifier, BaseEstimator):
    """Predicts the class whose quadratic forms give a row the least score."""

    classes_: np.ndarray
    _frame: tuple[np.ndarray, ...]
    _forms: np.ndarray

    def predict(self, X: Any) -> Any:
        """Return each row's class; lazily for a dask array."""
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
        return map_scores(rows, Frame(*self._frame), self._forms, *arguments, **shape)


def _best_labels(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return classes[scores.argmin(axis=1)]


def _lead_of_second(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] - scores[:, 1]
