"""The rows within each query's radius: those of other labels, or those of its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distml.kernels.jit import inner_kernel
from distml.kernels.simd import lowest_bit
from distml.search.screen.loop import Hits, confirmed, prefetch_hit, screen_tile
from distml.search.screen.panels import Panels, Queries, Searchable, set_reaches
from distml.search.screen.plan import TILE_PAIRS, Plan, plans
from distml.search.screen.tree import Tree, Walk, next_leaf, route_through, start_walk

_BATCH_PAIRS = 2**18
_ANY_ROW = 2**62


class Pairs(NamedTuple):
    """Queries, and rows counted from the start of their block."""

    queries: np.ndarray
    rows: np.ndarray
    squared_distances: np.ndarray


def within(
    queries: Queries,
    squared_radii: np.ndarray,
    rows: np.ndarray,
    panels: Searchable,
    *,
    same_label: bool = False,
) -> Iterator[Pairs]:
    """Yield a block's pairs in batches of bounded size, the boundary included."""
    room = _BATCH_PAIRS + TILE_PAIRS
    batch = Pairs(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
    search = _Search(queries, squared_radii, same_label, batch)
    fills = (
        _by_tree(search, panels) if isinstance(panels, Tree) else _by_tiles(search, rows, panels)
    )
    for n_pairs in filter(None, fills):
        yield Pairs(*(column[:n_pairs].copy() for column in batch))


class _Search(NamedTuple):
    queries: Queries
    squared_radii: np.ndarray
    same_label: bool
    batch: Pairs


def _by_tiles(search: _Search, rows: np.ndarray, panels: Panels) -> Iterator[int]:
    """Fill the batch again and again, and yield how full it is."""
    set_reaches(search.queries, search.squared_radii)
    hits, n_pairs = Hits.empty(), 0
    for plan in plans(search.queries, panels, search.same_label):
        tile = 0
        while tile < len(plan.tiles):
            tile, n_pairs = _fill_from_tiles(search, rows, panels, plan, hits, tile, n_pairs)
            if n_pairs >= _BATCH_PAIRS:
                yield n_pairs
                n_pairs = 0
    yield n_pairs


def _by_tree(search: _Search, tree: Tree) -> Iterator[int]:
    route, walk = route_through(tree, search.queries.rows), Walk.through(tree)
    place = height = 0
    while place < len(route):
        place, height, n_pairs = _fill_from_tree(search, tree, route, walk, place, height)
        yield n_pairs


@inner_kernel
def _fill_from_tiles(
    search: _Search,
    rows: np.ndarray,
    panels: Panels,
    plan: Plan,
    hits: Hits,
    tile: int,
    n_pairs: int,
) -> tuple[int, int]:
    queries = search.queries
    while tile < len(plan.tiles) and n_pairs < _BATCH_PAIRS:
        count = screen_tile(queries, panels, plan, tile, hits)
        for hit in range(count):
            prefetch_hit(rows, panels, hits, hit, count)
            query, position = hits.queries[hit], hits.positions[hit]
            if (queries.labels[query] == panels.labels[position]) == search.same_label:
                row = panels.order[position]
                distance = confirmed(queries, query, rows, row, search.squared_radii[query])
                _write(search.batch, n_pairs, query, row, distance)
                n_pairs += distance <= search.squared_radii[query]
        tile += 1
    return tile, n_pairs


@inner_kernel
def _fill_from_tree(
    search: _Search, tree: Tree, route: np.ndarray, walk: Walk, place: int, height: int
) -> tuple[int, int, int]:
    queries, n_pairs = search.queries, 0
    while place < len(route) and n_pairs < _BATCH_PAIRS:
        query = route[place]
        height = height or start_walk(walk, queries.rows, query)
        height, start, mask = next_leaf(tree, walk, height, search.squared_radii[query], _ANY_ROW)
        while mask:
            lane, mask = lowest_bit(mask), mask & mask - 1
            _write(search.batch, n_pairs, query, tree.order[start + lane], walk.distances[lane])
            n_pairs += (queries.labels[query] == tree.labels[start + lane]) == search.same_label
        place += height == 0
    return place, height, n_pairs


@inner_kernel
def _write(batch: Pairs, place: int, query: int, row: int, distance: float) -> None:
    batch.queries[place], batch.rows[place], batch.squared_distances[place] = query, row, distance
