"""The rows within each query's radius: those of other labels, or those of its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distml.jit import kernel
from distml.tiles.loop import (
    TILE_PAIRS,
    Panels,
    Queries,
    new_hits,
    plan_tiles,
    screen_tile,
    set_reaches,
    squared_distance,
)

_BATCH_PAIRS = 2**18


class Pairs(NamedTuple):
    """Queries, and rows counted from the start of their block."""

    queries: np.ndarray
    rows: np.ndarray
    squared_distances: np.ndarray


def within(
    queries: Queries,
    squared_radii: np.ndarray,
    rows: np.ndarray,
    panels: Panels,
    *,
    same_label: bool = False,
) -> Iterator[Pairs]:
    """Yield a block's pairs in batches of bounded size, the boundary included."""
    set_reaches(queries, squared_radii)
    tiles = plan_tiles(queries, panels, same_label)
    while len(tiles):
        room = _BATCH_PAIRS + TILE_PAIRS
        batch = Pairs(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
        n_tiles, n_pairs = _fill(queries, squared_radii, rows, panels, tiles, same_label, batch)
        tiles = tiles[n_tiles:]
        if n_pairs:
            yield Pairs(*(column[:n_pairs].copy() for column in batch))


@kernel
def _fill(
    queries: Queries,
    squared_radii: np.ndarray,
    rows: np.ndarray,
    panels: Panels,
    tiles: np.ndarray,
    same_label: bool,
    batch: Pairs,
) -> tuple[int, int]:
    hits = new_hits()
    n_tiles = n_pairs = 0
    while n_tiles < len(tiles) and n_pairs < _BATCH_PAIRS:
        for hit in range(screen_tile(queries, panels, tiles[n_tiles], hits)):
            query, position = hits[hit, 0], hits[hit, 1]
            if (queries.labels[query] == panels.labels[position]) != same_label:
                continue
            distance = squared_distance(queries.rows, query, rows, panels.order[position])
            batch.queries[n_pairs], batch.rows[n_pairs] = query, panels.order[position]
            batch.squared_distances[n_pairs] = distance
            n_pairs += distance <= squared_radii[query]
        n_tiles += 1
    return n_tiles, n_pairs
