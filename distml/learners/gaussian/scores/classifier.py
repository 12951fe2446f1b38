"""Classes scored by their components, and the decision that the scores lead to."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from distml.core.labels import Classifier
from distml.core.stored import Stored
from distml.data.distinct import Distinct
from distml.data.inputs import deliver, query_rows
from distml.data.rows import Rows
from distml.data.wild import Fences, Ordinary
from distml.learners.gaussian.scores.all_pairs import Scorer
from distml.learners.gaussian.scores.coordinates import Coordinates

# This many vectors, and their scores, stay in a core's cache.
_BATCH_ROWS = 4096

# A leaf's scores take this many products, unless its rows would be too few to repay its set-up.
_LEAF_PRODUCTS, _FEWEST_LEAF_ROWS = 2**27, 1024


def batch_slices(n_rows: int) -> list[slice]:
    """Cut a block into batches of about equal size."""
    edges = np.linspace(0, n_rows, 1 + max(round(n_rows / _BATCH_ROWS), n_rows > 0), dtype=int)
    return [slice(*span) for span in pairwise(edges.tolist())]


def scoring_leaf_rows(matrices: np.ndarray) -> int:
    """Return the fewest rows that are worth scoring at once."""
    return int(np.clip(_LEAF_PRODUCTS // matrices.size, _FEWEST_LEAF_ROWS, _BATCH_ROWS))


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
    for rows in batch_slices(len(block)):
        vectors = coordinates.lift(block[rows])
        scores[rows] = soft_minimum(scorer(vectors))[0]
        if radius < np.inf:
            scores[rows][np.vecdot(vectors, vectors) > radius**2] = 0
    return scores


def _finished(
    block: np.ndarray, coordinates: Coordinates, matrices: np.ndarray, finish: Callable[..., Any]
) -> np.ndarray:
    return finish(class_scores(block, coordinates, matrices))


class QuadraticModel(Classifier, BaseEstimator):
    """Holds coordinates and the matrices in them, as the plain values that model files name."""

    classes_: np.ndarray

    _stored = Stored(
        "classes_",
        "set_aside_",
        private={"frame": "_coordinates", "forms": "_matrices", "fences": "_fences"},
        earlier={"set_aside_": np.empty(0, np.intp), "fences": ()},
    )

    def _keep_wild_values(self, data: Ordinary | Distinct) -> None:
        """Remember the rows that were set aside, and their wild values for later rows."""
        self.set_aside_, self._fences = data.set_aside, tuple(data.fences)

    def _imputed(self, rows: Rows) -> Rows:
        """Take a value like the wild ones of training as missing, and put the median there."""
        return Fences(*self._fences).impute(rows)

    def _keep(self, coordinates: Coordinates, matrices: np.ndarray) -> None:
        self._coordinates, self._matrices = tuple(coordinates), matrices

    def _kept(self) -> tuple[Coordinates, np.ndarray]:
        return Coordinates(*self._coordinates), self._matrices


class QuadraticClassifier(QuadraticModel):
    """Predicts the class that gives a row the least score."""

    def predict(self, X: Any) -> Any:
        """Return each row's class, in the shape (n_rows,); lazily for a dask array."""
        rows, classes = query_rows(self, X), self.classes_
        return deliver(self._map(rows, partial(_best_labels, classes), dtype=classes.dtype), X)

    def decision_function(self, X: Any) -> Any:
        """Return minus the scores, in the shape (n_rows, n_classes); lazily for a dask array.

        With two classes it is one value a row, which is positive for the second class.
        """
        rows = query_rows(self, X)
        if len(self.classes_) == 2:
            return deliver(self._map(rows, _lead_of_second), X)
        return deliver(self._map(rows, np.negative, tail=self.classes_.shape), X)

    def _map(
        self, rows: Rows, finish: Any, tail: tuple[int, ...] = (), dtype: DTypeLike = np.float64
    ) -> Rows:
        """Lazily apply a function to the class scores of some rows."""
        rows, leaf_rows = self._imputed(rows), scoring_leaf_rows(self._matrices)
        return rows.map(
            _finished, *self._kept(), finish, tail=tail, dtype=dtype, leaf_rows=leaf_rows
        )


def _best_labels(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return classes[scores.argmin(axis=1)]


def _lead_of_second(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] - scores[:, 1]
