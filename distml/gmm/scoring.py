"""Fitted forms applied to rows, lazily and in float64."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from distml.engine.partitions import even_spans, partition_count, task_count
from distml.engine.rows import Rows
from distml.gmm.forms import all_scores, soft_minimum
from distml.gmm.frame import Frame
from distml.inputs import deliver, query_rows
from distml.labels import Classifier

# This many vectors, and their scores, stay in a core's cache.
PIECE_ROWS = 4096


def class_scores(block: np.ndarray, frame: Frame, forms: np.ndarray) -> np.ndarray:
    """Return the soft minimum of each class's scores (eq. 7), in the shape (n_rows, n_classes)."""
    scores = np.empty((len(block), len(forms)))
    for first in range(0, len(block), PIECE_ROWS):
        piece = slice(first, first + PIECE_ROWS)
        scores[piece] = soft_minimum(all_scores(frame.lift(block[piece]), forms))[0]
    return scores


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
    widest = (len(rows), max(rows.shape[1], len(forms)))
    spans = even_spans(len(rows), max(partition_count(widest), task_count(widest, forms.size)))
    scores = rows.map(class_scores, frame, forms, tail=(len(forms),), dtype=float, spans=spans)
    return scores.map(finish, *arguments, tail=tail, dtype=dtype, spans=spans)


def best_codes(rows: Rows, frame: Frame, forms: np.ndarray) -> Rows:
    """Lazily find the class of least score."""
    return map_scores(rows, frame, forms, np.argmin, 1, dtype=np.intp)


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
