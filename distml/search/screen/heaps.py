"""Each query's best rows so far, in a heap with the worst (distance, row) on top."""

from typing import NamedTuple

import numpy as np

from distml.kernels.jit import inner_kernel, lean_kernel
from distml.search.screen.panels import NO_ROW

NEIGHBOR = np.dtype([("squared_distance", np.float64), ("row", np.int64)])

# Ranks after every row, so that one on the boundary of a radius is taken.
_VACANT = np.iinfo(np.int64).max


class Heaps(NamedTuple):
    """A query's first `n_vacant` places hold its radius. Filled from the last, few rows move."""

    distances: np.ndarray
    rows: np.ndarray
    n_vacant: np.ndarray

    @classmethod
    def empty(cls, squared_radii: np.ndarray, k: int) -> "Heaps":
        distances = np.repeat(squared_radii[:, None].astype(np.float64), k, axis=1)
        return cls(distances, np.full(distances.shape, _VACANT), np.full(len(distances), k))

    def drain(self) -> np.ndarray:
        """Return `NEIGHBOR` records, the nearest first."""
        neighbors = np.empty(self.rows.shape, NEIGHBOR)
        _drain(self, neighbors["squared_distance"], neighbors["row"])
        return neighbors


@inner_kernel
def offer(heaps: Heaps, query: int, distance: float, row: int) -> None:
    """Keep a row if it beats the worst."""
    if (distance, row) < (heaps.distances[query, 0], heaps.rows[query, 0]):
        heaps.n_vacant[query] = place = max(heaps.n_vacant[query] - 1, 0)
        _sift_down(heaps, query, place, heaps.rows.shape[1], distance, row)


@inner_kernel
def _sift_down(heaps: Heaps, query: int, place: int, size: int, distance: float, row: int) -> None:
    """Put a row at a place, or as far below it as it belongs."""
    distances, rows, _ = heaps
    while 2 * place + 1 < size:
        left, right = np.uint64(2 * place + 1), np.uint64(min(2 * place + 2, size - 1))
        one, other = distances[query, left], distances[query, right]
        child = left + np.uint64(one < other)  # with no branch, as no CPU can guess it
        if one == other:
            child += np.uint64(rows[query, left] < rows[query, right])
        worse = distances[query, child]
        if worse < distance or (worse == distance and rows[query, child] <= row):
            break
        distances[query, place], rows[query, place] = worse, rows[query, child]
        place = int(np.int64(child))
    distances[query, place], rows[query, place] = distance, row


@lean_kernel
def _drain(heaps: Heaps, distances: np.ndarray, rows: np.ndarray) -> None:
    for query in range(len(rows)):
        for last in range(rows.shape[1] - 1, -1, -1):
            is_vacant = heaps.rows[query, 0] == _VACANT
            distances[query, last] = np.inf if is_vacant else heaps.distances[query, 0]
            rows[query, last] = NO_ROW if is_vacant else heaps.rows[query, 0]
            _sift_down(heaps, query, 0, last, heaps.distances[query, last], heaps.rows[query, last])
