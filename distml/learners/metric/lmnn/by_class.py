"""Searching when each class has a metric, and a distance is under that of the row it is to.

One index holds every row under its own class's metric. A query appears once for each class,
under that class's metric and with that label, and meets only the rows of that label.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distml.data.rows import Rows
from distml.data.table import Table
from distml.search.searcher import NEIGHBOR, NO_ROW, Pairs, Searcher


class ClassMetrics(NamedTuple):
    """`components` has the shape (n_classes, n_components, n_features)."""

    components: np.ndarray
    origin: np.ndarray

    def embed(self, rows: Rows, codes: np.ndarray) -> Rows:
        """Lazily map each row by its class's metric."""
        tail = self.components.shape[1:2]
        return Table(rows, codes).map(_under_own_metrics, self, tail=tail, dtype=np.float64)

    def nearest(
        self,
        searcher: Searcher,
        rows: np.ndarray,
        k: int,
        groups: np.ndarray | None = None,
        squared_radii: np.ndarray | None = None,
        own_labels: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the k nearest within each radius, but for a row's own group and own label."""
        best = np.empty((len(rows), k), NEIGHBOR)
        best["squared_distance"], best["row"] = np.inf, NO_ROW
        for points, labels, radii in self._views(rows, squared_radii, own_labels):
            radii = np.minimum(radii, best["squared_distance"][:, -1])
            found = searcher.nearest(points, k, labels, groups, squared_radii=radii)
            some = np.flatnonzero(found["row"][:, 0] != NO_ROW)
            both = np.hstack([best[some], found[some]])
            order = np.lexsort((both["row"], both["squared_distance"]))[:, :k]
            best[some] = np.take_along_axis(both, order, axis=1)
        return best

    def within(
        self,
        searcher: Searcher,
        rows: np.ndarray,
        squared_radii: np.ndarray,
        own_labels: np.ndarray,
    ) -> Iterator[Pairs]:
        """Yield in batches the rows of other labels within each radius."""
        for points, labels, radii in self._views(rows, squared_radii, own_labels):
            yield from searcher.within(points, radii, labels, same_label=True)

    def _views(
        self, rows: np.ndarray, squared_radii: np.ndarray | None, own_labels: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the rows as each class sees them, with its label and their radii there."""
        centred, radii = rows - self.origin, np.inf if squared_radii is None else squared_radii
        for label, matrix in enumerate(self.components):
            labels = np.full(len(rows), label, np.int32)
            yield centred @ matrix.T, labels, np.where(labels == own_labels, -np.inf, radii)


def _under_own_metrics(block: np.ndarray, labels: np.ndarray, metrics: ClassMetrics) -> np.ndarray:
    points = np.empty((len(block), metrics.components.shape[1]))
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        points[own] = (block[own] - metrics.origin) @ metrics.components[label].T
    return points
