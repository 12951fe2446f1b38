"""Rows of length 1."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from distml.core.options import check_choice
from distml.core.stored import Stored
from distml.data.inputs import as_rows, deliver, fitting, query_rows
from distml.learners.preprocessing.base import Preprocessor

_ORDERS = {"l2": 2, "l1": 1, "max": np.inf}


@dataclass(eq=False, repr=False)
class Normalizer(OneToOneFeatureMixin, Preprocessor):
    """Scale each row to length 1, so that Euclidean distance ranks rows as their cosine does.

    A zero row stays as it is. Nothing is learned, so `transform` also works before `fit`.

    Parameters
    ----------
    norm : {"l2", "l1", "max"}
        How length is measured, as for scikit-learn's `Normalizer`.
    """

    norm: str = "l2"

    _stored = Stored()

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the columns of X, of shape (n_rows, n_features)."""
        check_choice("norm", self.norm, _ORDERS)
        with fitting(self, X):
            return self

    def transform(self, X: Any) -> Any:
        """Return scaled rows, of shape (n_rows, n_features); lazily for a dask array."""
        check_choice("norm", self.norm, _ORDERS)
        rows = query_rows(self, X) if hasattr(self, "n_features_in_") else as_rows(X, self)
        order, tail = _ORDERS[self.norm], rows.shape[1:]
        return deliver(rows.map(unit_rows, order, tail=tail, dtype=rows.dtype), X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def unit_rows(block: np.ndarray, order: float = 2) -> np.ndarray:
    """Divide rows by their lengths, which are found in float64. A zero row stays as it is."""
    if order == 2:  # with no copy of the block
        lengths = np.sqrt(np.einsum("ij,ij->i", block, block, dtype=np.float64))
    else:
        lengths = np.linalg.norm(block.astype(np.float64), order, axis=1)
    return np.divide(block, np.where(lengths, lengths, 1)[:, None], out=np.empty_like(block))
