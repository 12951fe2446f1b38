"""Each query's k nearest rows of its own label, in order of (distance, row)."""

from collections.abc import Iterable, Sequence

import numpy as np

from distml.kernels.jit import inner_kernel
from distml.kernels.simd import lowest_bit
from distml.search.screen.loop import Hits, confirmed, prefetch_hit, screen_tile
from distml.search.screen.panels import Panels, Queries, Searchable, set_reach, set_reaches
from distml.search.screen.plan import Plan, plans
from distml.search.screen.tree import Tree, Walk, next_leaf, route_through, start_walk

NO_ROW = -1
NEIGHBOR = np.dtype([("squared_distance", np.float64), ("row", np.int64)])

# Near cells come first, as what they hold shortens the reach for the rest.
_LEGS = (0, 0.4, 1)


def nearest(
    views: Sequence[Queries],
    own_rows: np.ndarray,
    blocks: Iterable[tuple[np.ndarray, Searchable]],
    k: int,
) -> np.ndarray:
    """Return `NEIGHBOR` records of shape (n_queries, k), never a query's own row.

    Each of `views` has the same queries, as the rows of the label that it gives them see them.
    Places that cannot be filled come last, and hold `NO_ROW` at an infinite distance.
    """
    distances = np.full((len(own_rows), k), np.inf)
    found = np.full(distances.shape, np.iinfo(np.int64).max)
    hits = Hits.empty()
    for rows, panels in blocks:
        for queries in views:
            if isinstance(panels, Tree):
                route, walk = route_through(panels, queries.rows), Walk.through(panels)
                _offer_tree(queries, own_rows, panels, route, walk, distances, found)
                continue
            set_reaches(queries, distances[:, 0].copy())
            for plan in plans(queries, panels, True, _LEGS):
                _offer_block(queries, own_rows, rows, panels, plan, hits, distances, found)
    _sort_heaps(distances, found)
    neighbors = np.empty(distances.shape, NEIGHBOR)
    neighbors["squared_distance"] = distances
    neighbors["row"] = np.where(found == np.iinfo(np.int64).max, NO_ROW, found)
    return neighbors


@inner_kernel
def _offer_block(
    queries: Queries,
    own_rows: np.ndarray,
    rows: np.ndarray,
    panels: Panels,
    plan: Plan,
    hits: Hits,
    distances: np.ndarray,
    found: np.ndarray,
) -> None:
    for tile in range(len(plan.tiles)):
        count = screen_tile(queries, panels, plan, tile, hits)
        for hit in range(count):
            query = hits.queries[hit]
            if hits.scores[hit] <= queries.limits[query]:  # an earlier hit has raised it
                continue
            prefetch_hit(rows, panels, hits, hit, count)
            local_row = panels.order[hits.positions[hit]]
            distance = confirmed(queries, query, rows, local_row, distances[query, 0])
            if _offer(distances, found, query, distance, panels.first_row + local_row, own_rows):
                set_reach(queries, query, distances[query, 0])


@inner_kernel
def _offer_tree(
    queries: Queries,
    own_rows: np.ndarray,
    tree: Tree,
    route: np.ndarray,
    walk: Walk,
    distances: np.ndarray,
    found: np.ndarray,
) -> None:
    for query in route:
        height = start_walk(walk, queries.rows, query)
        while height:
            height, start, mask = next_leaf(
                tree, walk, height, distances[query, 0], found[query, 0]
            )
            while mask:
                lane, mask = lowest_bit(mask), mask & mask - 1
                if tree.labels[start + lane] == queries.labels[query]:
                    row = tree.first_row + tree.order[start + lane]
                    _offer(distances, found, query, walk.distances[lane], row, own_rows)


@inner_kernel
def _offer(
    distances: np.ndarray,
    found: np.ndarray,
    query: int,
    distance: float,
    row: int,
    own_rows: np.ndarray,
) -> bool:
    """Each query keeps its best rows in a heap with the worst of them on top."""
    is_better = (distance, row) < (distances[query, 0], found[query, 0]) and row != own_rows[query]
    if is_better:
        _replace_top(distances, found, query, found.shape[1], distance, row)
    return is_better


@inner_kernel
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


@inner_kernel
def _sort_heaps(distances: np.ndarray, found: np.ndarray) -> None:
    for query in range(len(found)):
        for size in range(found.shape[1] - 1, 0, -1):
            distance, row = distances[query, size], found[query, size]
            distances[query, size], found[query, size] = distances[query, 0], found[query, 0]
            _replace_top(distances, found, query, size, distance, row)
