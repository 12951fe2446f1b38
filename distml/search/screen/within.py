"""The rows within each query's radius."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distml.kernels.jit import lean_kernel
from distml.kernels.rowwise import prefetch_row
from distml.kernels.simd import lowest_bit
from distml.search.screen.codes import read_only
from distml.search.screen.metrics import measure
from distml.search.screen.panels import Panels, Queries, Searchable, set_radii
from distml.search.screen.plan import Plan, is_allowed, label_rule, plans
from distml.search.screen.tiles import MOST_HITS, Hits, screen_tile
from distml.search.screen.tree import Traversal, Tree, next_leaf, order_by_leaf, start_at_root

_BATCH_PAIRS = 2**18
_LOOKAHEAD = 4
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
    same_label: bool | None = False,
) -> Iterator[Pairs]:
    """Yield a block's pairs in batches of bounded size, the boundary included.

    They have two labels, one label, or with None any. Their order may depend on the CPU.
    """
    room = _BATCH_PAIRS + MOST_HITS
    batch = Pairs(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
    search = (queries, np.array(squared_radii, np.float64), label_rule(same_label), batch)
    fills = (
        _by_tree(*search, panels) if isinstance(panels, Tree) else _by_tiles(*search, rows, panels)
    )
    for n_pairs in filter(None, fills):
        yield Pairs(*(column[:n_pairs].copy() for column in batch))


def _by_tiles(
    queries: Queries, radii: np.ndarray, rule: int, batch: Pairs, rows: np.ndarray, panels: Panels
) -> Iterator[int]:
    """Fill the batch again and again, and yield how full it is."""
    set_radii(queries.radii, radii)
    rows, hits, n_pairs = read_only(rows), Hits.empty(), 0
    for plan in plans(queries, panels, rule):
        while True:
            n_pairs = _fill_from_tiles(queries, radii, rows, panels, plan, hits, batch, n_pairs)
            if n_pairs < _BATCH_PAIRS:
                break
            yield n_pairs
            n_pairs = 0
    yield n_pairs


def _by_tree(
    queries: Queries, radii: np.ndarray, rule: int, batch: Pairs, tree: Tree
) -> Iterator[int]:
    order, traversal = order_by_leaf(tree, queries.rows), Traversal.of(tree)
    place = height = 0
    while place < len(order):
        way = (tree, order, traversal, place, height)
        place, height, n_pairs = _fill_from_tree(queries, radii, rule, batch, *way)
        yield n_pairs


@lean_kernel
def _fill_from_tiles(
    queries: Queries,
    squared_radii: np.ndarray,
    rows: np.ndarray,
    panels: Panels,
    plan: Plan,
    hits: Hits,
    batch: Pairs,
    n_pairs: int,
) -> int:
    """Go on with a plan until it is done or the batch is full."""
    for tile in range(len(plan.tiles)):
        while plan.tiles[tile, 2] < plan.tiles[tile, 3] and n_pairs < _BATCH_PAIRS:
            count = screen_tile(queries, panels, plan, tile, hits)
            for hit in range(count):
                prefetch_row(rows, panels.order[hits.found[min(hit + _LOOKAHEAD, count - 1), 1]])
                query, row = (
                    hits.found[hit, 0],
                    np.int64(panels.order[hits.found[hit, 1]]),
                )
                distance = measure(queries.metric, queries.rows, query, rows, row)
                batch.queries[n_pairs], batch.rows[n_pairs] = query, row
                batch.squared_distances[n_pairs] = distance
                n_pairs += distance <= squared_radii[query]
    return n_pairs


@lean_kernel
def _fill_from_tree(
    queries: Queries,
    squared_radii: np.ndarray,
    rule: int,
    batch: Pairs,
    tree: Tree,
    order: np.ndarray,
    traversal: Traversal,
    place: int,
    height: int,
) -> tuple[int, int, int]:
    n_pairs = 0
    while place < len(order) and n_pairs < _BATCH_PAIRS:
        query = order[place]
        height = height or start_at_root(traversal, queries.rows, query)
        height, start, mask = next_leaf(tree, traversal, height, squared_radii[query], _ANY_ROW)
        while mask:
            lane, mask = lowest_bit(mask), mask & mask - 1
            batch.queries[n_pairs], batch.rows[n_pairs] = query, tree.order[start + lane]
            batch.squared_distances[n_pairs] = traversal.distances[lane]
            is_wanted = is_allowed(rule, queries.labels[query], tree.labels[start + lane])
            n_pairs += is_wanted & (tree.groups[start + lane] != queries.groups[query])
        place += height == 0
    return place, height, n_pairs
