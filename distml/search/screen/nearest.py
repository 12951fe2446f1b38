"""Each query's k nearest rows, in order of (distance, row)."""

from collections.abc import Iterable, Sequence

import numpy as np

from distml.kernels.jit import lean_kernel, subroutine
from distml.kernels.rowwise import prefetch_row
from distml.kernels.simd import lowest_bit
from distml.search.screen.codes import read_only
from distml.search.screen.heaps import NEIGHBOR, Heaps, offer
from distml.search.screen.metrics import measure
from distml.search.screen.panels import (
    NO_LIMIT,
    NO_ROW,
    Panels,
    Queries,
    Searchable,
    radius_for,
    set_radii,
    set_radius,
)
from distml.search.screen.plan import Plan, is_allowed, label_rule, plans
from distml.search.screen.shortlists import Shortlists, keep_between, score_below_best
from distml.search.screen.tiles import Hits, screen_tile
from distml.search.screen.tree import Traversal, Tree, next_leaf, order_by_leaf, start_at_root

__all__ = ["NEIGHBOR", "NO_ROW", "nearest"]

# Near cells come first, as what they hold shortens the radius for the rest.
_RADIUS_SHARES = (0, 0.4, 1)

_LOOKAHEAD = 2
_ABOVE_ALL = np.iinfo(np.int32).max


def nearest(
    views: Sequence[Queries],
    own_groups: np.ndarray,
    blocks: Iterable[tuple[np.ndarray, Searchable]],
    k: int,
    *,
    same_label: bool | None = True,
    squared_radii: np.ndarray | None = None,
) -> np.ndarray:
    """Return `NEIGHBOR` records of shape (n_queries, k), none of a query's own group.

    They are rows of the query's label, of other labels, or with None of any, and within its radius.
    Each of `views` has the same queries, as the rows of the label that it gives them see them.
    Places that cannot be filled come last, and hold `NO_ROW` at an infinite distance.
    """
    squared_radii = np.full(len(own_groups), np.inf) if squared_radii is None else squared_radii
    heaps, rule, hits = Heaps.empty(squared_radii, k), label_rule(same_label), Hits.empty()
    views = [queries._replace(groups=own_groups.astype(np.int32)) for queries in views]
    lists = Shortlists.empty(views[0], k)
    for rows, panels in blocks:
        for queries in views:
            if isinstance(panels, Tree):
                order = order_by_leaf(panels, queries.rows)
                _search_tree(queries, panels, order, Traversal.of(panels), rule, heaps)
                continue
            set_radii(queries.radii, heaps.distances[:, 0].copy())
            for plan in plans(queries, panels, rule, _RADIUS_SHARES):
                _search_tiles(queries, read_only(rows), panels, plan, hits, lists, heaps)
    return heaps.drain()


@lean_kernel
def _search_tiles(
    queries: Queries,
    rows: np.ndarray,
    panels: Panels,
    plan: Plan,
    hits: Hits,
    lists: Shortlists,
    heaps: Heaps,
) -> None:
    room = lists.scores.shape[1]
    for tile in range(len(plan.tiles)):
        while plan.tiles[tile, 2] < plan.tiles[tile, 3]:
            for hit in range(screen_tile(queries, panels, plan, tile, hits)):
                query, score = np.uint32(hits.found[hit, 0]), hits.found[hit, 2]
                place = lists.counts[query]
                lists.scores[query, place], lists.positions[query, place] = (
                    score,
                    hits.found[hit, 1],
                )
                lists.counts[query] = place + 1
                if place + 1 == room:
                    _shorten(queries, query, rows, panels, lists, heaps, room * 3 // 4)
    for query in plan.strip:
        if lists.counts[query]:
            most = 0 if plan.is_last else room * 3 // 4
            _shorten(queries, query, rows, panels, lists, heaps, most)


@subroutine
def _shorten(
    queries: Queries,
    query: int,
    rows: np.ndarray,
    panels: Panels,
    lists: Shortlists,
    heaps: Heaps,
    most: int,
) -> None:
    """Shrink a query's radius by its shortlist, and leave at most so many hits on that."""
    radii, k = queries.radii, heaps.rows.shape[1]
    limits, norm, scores = radii.limits, radii.norms[query, -1], lists.scores
    bar = score_below_best(scores, query, k, np.int64(limits[query, -1]), norm // 2 + 2)
    are_faithful, radius, ceiling = queries.are_faithful and panels.are_faithful, np.inf, _ABOVE_ALL
    if are_faithful and bar > limits[query, -1]:
        # k rows are within one slack of this in truth, and any that beats them within two.
        radius = np.sqrt(max(norm - 2.0 * bar, 0.0)) + 2 * radii.slack
    for turn in range(3):
        if radius < radii.codes[query]:
            set_radius(radii, query, radius)
        keep_between(lists, query, limits[query, -1], ceiling)
        if lists.counts[query] <= (most if are_faithful and not turn else 0):
            return
        # The k best are measured first, as the rest may then be too far.
        n_chosen, chosen, ceiling = 0, lists.chosen, bar if turn == 0 else NO_LIMIT
        for place in range(lists.counts[query]):
            chosen[n_chosen] = panels.order[lists.positions[query, place]]
            n_chosen += scores[query, place] > ceiling
        for place in range(n_chosen):
            prefetch_row(rows, chosen[min(place + _LOOKAHEAD, n_chosen - 1)])
            distance = measure(queries.metric, queries.rows, query, rows, chosen[place])
            offer(heaps, query, distance, panels.first_row + chosen[place])
        radius = radius_for(radii, query, heaps.distances[query, 0])


@lean_kernel
def _search_tree(
    queries: Queries, tree: Tree, order: np.ndarray, traversal: Traversal, rule: int, heaps: Heaps
) -> None:
    for query in order:
        label, group = queries.labels[query], queries.groups[query]
        height = start_at_root(traversal, queries.rows, query)
        while height:
            worst = heaps.distances[query, 0], heaps.rows[query, 0]
            height, start, mask = next_leaf(tree, traversal, height, *worst)
            while mask:
                lane, mask = lowest_bit(mask), mask & mask - 1
                position = start + lane
                if is_allowed(rule, label, tree.labels[position]) & (
                    tree.groups[position] != group
                ):
                    row = tree.first_row + tree.order[position]
                    offer(heaps, query, traversal.distances[lane], row)
