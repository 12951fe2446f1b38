"""The user's weights, split into what shapes a class and what says how much the class matters."""

from typing import Any, NamedTuple

import numpy as np

from distml.core.weights import class_weights
from distml.data.distinct import Distinct


class Weights(NamedTuple):
    """A row's weight is its entry of `rows`, if any, times its class's entry of `classes`.

    Covariances are estimated, and shrunk, by `rows` alone. Those average at least 1 in each class,
    so that neither small weights nor a class's weight change how many rows it seems to have.
    """

    rows: np.ndarray | None = None
    classes: np.ndarray | None = None

    @classmethod
    def of(cls, data: Distinct, class_weight: Any, classes: np.ndarray) -> "Weights":
        if data.weights is None and class_weight is None:
            return cls()
        totals = np.bincount(data.codes, data.weights)
        units = np.minimum(totals / np.bincount(data.codes), 1)
        rows = None if data.weights is None else data.weights / units[data.codes]
        return cls(rows, units * class_weights(class_weight, classes, totals))

    def select(self, indices: np.ndarray) -> "Weights":
        return self if self.rows is None else self._replace(rows=self.rows[indices])

    def combined(self, codes: np.ndarray) -> np.ndarray:
        """Return each row's whole weight, which is True where none were given."""
        if self.classes is None:
            return np.ones(len(codes), bool)
        return self.classes[codes] * (1.0 if self.rows is None else self.rows)
