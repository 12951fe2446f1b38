"""Each query's best rows so far, in a heap with the worst (distance, row) on top."""

from typing import NamedTuple

import numpy as np

from distml.kernels.jit import inner_kernel, kernel
from distml.search.screen.panels import NO_ROW

NEIGHBOR = np.dtype([("squared_distance", np.float64), ("row", np.int64)])

# Ranks after every row, so that one on the boundary of a radius is taken.
_VACANT = np.iinfo(np.int64).max


class Heaps(NamedTuple):
    distances: np.ndarray
    rows: np.ndarray

    @classmethod
    def empty(cls, squared_radii: np.ndarray, k: int) -> "Heaps":
        distances = np.repeat(squared_radii[:, None].astype(np.float64), k, axis=1)
        return cls(distances, np.full(distances.shape, _VACANT))

    def drain(self) -> np.ndarray:
        """Return `NEIGHBOR` records, the nearest first."""
        _sort(self)
        neighbors = np.empty(self.rows.shape, NEIGHBOR)
        neighbors["squared_distance"], neighbors["row"] = self
        neighbors[self.rows == _VACANT] = np.inf, NO_ROW
        return neighbors


@inner_kernel
def offer(heaps: Heaps, query: int, distance: float, row: int) -> bool:
    """Keep a row if it beats the worst, and say so."""
    is_better = _precedes(distance, row, heaps.distances[query, 0], heaps.rows[query, 0])
    if is_better:
        _replace_top(heaps, query, heaps.rows.shape[1], distance, row)
    return is_better


@inner_kernel
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    """With no branch, as no CPU can guess the answer."""
    return (distance < other_distance) | (distance == other_distance) & (row < other_row)


@inner_kernel
def _replace_top(heaps: Heaps, query: int, size: int, distance: float, row: int) -> None:
    distances, rows = heaps
    place = 0
    while 2 * place + 1 < size:
        left, right = np.uint64(2 * place + 1), np.uint64(min(2 * place + 2, size - 1))
        one, other = distances[query, left], distances[query, right]
        child = left + np.uint64(_precedes(one, rows[query, left], other, rows[query, right]))
        if not _precedes(distance, row, distances[query, child], rows[query, child]):
            break
        distances[query, place], rows[query, place] = distances[query, child], rows[query, child]
        place = np.int64(child)
    distances[query, place], rows[query, place] = distance, row


@kernel
def _sort(heaps: Heaps) -> None:
    distances, rows = heaps
    for query in range(len(rows)):
        for size in range(rows.shape[1] - 1, 0, -1):
            distance, row = distances[query, size], rows[query, size]
            distances[query, size], rows[query, size] = distances[query, 0], rows[query, 0]
            _replace_top(heaps, query, size, distance, row)
