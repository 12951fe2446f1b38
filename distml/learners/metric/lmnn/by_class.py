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

# The most queries, and values, that the views of several classes bring to one search.
_BATCH_QUERIES, _BATCH_VALUES = 2**13, 2**19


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
            radii = np.minimum(radii, best["squared_distance"][:, -1]).ravel()
            own = None if groups is None else np.resize(groups, len(points))
            found = searcher.nearest(points, k, labels, own, squared_radii=radii)
            found = found.reshape(-1, len(rows), k)
            some = np.flatnonzero((found["row"][:, :, 0] != NO_ROW).any(axis=0))
            both = np.hstack([best[some], *found[:, some]])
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
            for pairs in searcher.within(points, radii.ravel(), labels, same_label=True):
                yield pairs._replace(queries=pairs.queries % len(rows))

    def _views(
        self, rows: np.ndarray, squared_radii: np.ndarray | None, own_labels: np.ndarray | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield the rows as some classes see them, with the labels, and the radii by class.

        Batches start small, as what the first classes find shortens the radii for the rest.
        """
        centred, radii = rows - self.origin, np.inf if squared_radii is None else squared_radii
        n_classes, width = self.components.shape[:2]
        first, most = 0, max(1, min(_BATCH_QUERIES, _BATCH_VALUES // width) // len(rows))
        while first < n_classes:
            last = min(first + min(first + 1, most), n_classes)
            points = centred @ self.components[first:last].mT
            labels = np.arange(first, last, dtype=np.int32)[:, None].repeat(len(rows), axis=1)
            own_radii = np.where(labels == own_labels, -np.inf, radii)
            yield points.reshape(-1, width), labels.ravel(), own_radii
            first = last


def _under_own_metrics(block: np.ndarray, labels: np.ndarray, metrics: ClassMetrics) -> np.ndarray:
    points = np.empty((len(block), metrics.components.shape[1]))
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        points[own] = (block[own] - metrics.origin) @ metrics.components[label].T
    return points
