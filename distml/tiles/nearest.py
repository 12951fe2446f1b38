"""Each query's k nearest rows of its own label, in order of (distance, row)."""

from collections.abc import Iterable, Sequence

import numpy as np

from distml.jit import kernel
from distml.tiles.loop import (
    Panels,
    Queries,
    new_hits,
    plan_tiles,
    screen_tile,
    set_reach,
    set_reaches,
    squared_distance,
)

NO_ROW = -1
NEIGHBOR = np.dtype([("squared_distance", np.float64), ("row", np.int64)])


def nearest(
    views: Sequence[Queries],
    own_rows: np.ndarray,
    blocks: Iterable[tuple[np.ndarray, Panels]],
    k: int,
) -> np.ndarray:
    """Return `NEIGHBOR` records of shape (n_queries, k), never a query's own row.

    Each of `views` has the same queries, as the rows of the label that it gives them see them.
    Places that cannot be filled come last, and hold `NO_ROW` at an infinite distance.
    """
    distances = np.full((len(own_rows), k), np.inf)
    found = np.full(distances.shape, np.iinfo(np.int64).max)
    for rows, panels in blocks:
        for queries in views:
            set_reaches(queries, distances[:, 0].copy())
            tiles = plan_tiles(queries, panels, True)
            _offer_block(queries, own_rows, rows, panels, tiles, distances, found)
    _sort_heaps(distances, found)
    neighbors = np.empty(distances.shape, NEIGHBOR)
    neighbors["squared_distance"] = distances
    neighbors["row"] = np.where(found == np.iinfo(np.int64).max, NO_ROW, found)
    return neighbors


@kernel
def _offer_block(
    queries: Queries,
    own_rows: np.ndarray,
    rows: np.ndarray,
    panels: Panels,
    tiles: np.ndarray,
    distances: np.ndarray,
    found: np.ndarray,
) -> None:
    """Each query keeps its best rows in a heap with the worst of them on top."""
    hits = new_hits()
    for tile in tiles:
        for hit in range(screen_tile(queries, panels, tile, hits)):
            query, local_row = hits[hit, 0], panels.order[hits[hit, 1]]
            distance = squared_distance(queries.rows, query, rows, local_row)
            row = panels.first_row + local_row
            if (distance, row) < (distances[query, 0], found[query, 0]) and row != own_rows[query]:
                _replace_top(distances, found, query, found.shape[1], distance, row)
                set_reach(queries, query, distances[query, 0])


@kernel
def _replace_top(
    distances: np.ndarray, found: np.ndarray, query: int, size: int, distance: float, row: int
) -> None:
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        worse = (distances[query, child], found[query, child])
        if child + 1 < size and worse < (distances[query, child + 1], found[query, child + 1]):
            child += 1
            worse = (distances[query, child], found[query, child])
        if worse <= (distance, row):
            break
        distances[query, place], found[query, place] = worse
        place = child
    distances[query, place], found[query, place] = distance, row


@kernel
def _sort_heaps(distances: np.ndarray, found: np.ndarray) -> None:
    for query in range(len(found)):
        for size in range(found.shape[1] - 1, 0, -1):
            distance, row = distances[query, size], found[query, size]
            distances[query, size], found[query, size] = distances[query, 0], found[query, 0]
            _replace_top(distances, found, query, size, distance, row)
