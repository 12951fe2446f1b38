"""Which queries meet which rows: cell by cell, in tiles that stay in the cache."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distml.kernels.jit import inner_kernel, lean_kernel
from distml.search.screen.cells import Visits
from distml.search.screen.panels import Panels, Queries

# Six queries against two vectors of rows keep twelve sums in registers.
BUNDLE_QUERIES = 6
TILE_QUERIES = 16 * BUNDLE_QUERIES

# Queries times cells. The more queries are planned together, the fewer times a cell is read.
_STRIP_VISITS = 2**20

OTHER_LABELS, SAME_LABEL, ANY_LABEL = range(3)


class Plan(NamedTuple):
    """Each of `tiles` is (first, end, start, stop): `queries[first:end]` meet those positions.

    These queries are all in `strip`. If the plan `is_last`, they are then done with the block.
    """

    queries: np.ndarray
    tiles: np.ndarray
    rule: int
    strip: np.ndarray
    is_last: bool


def label_rule(same_label: bool | None) -> int:
    return ANY_LABEL if same_label is None else int(same_label)


@inner_kernel
def is_allowed(rule: int, label: int, other: int) -> bool:
    return (rule == ANY_LABEL) | ((label == other) == (rule == SAME_LABEL))


def plans(
    queries: Queries, panels: Panels, rule: int, shares: tuple[float, ...] = (1,)
) -> Iterator[Plan]:
    """Yield tiles that cover, once, each pair that the rule allows within its query's radius.

    Each plan goes out to one of the `shares` of the radii, as they stand when it is asked for.
    """
    cells, n_queries = panels.cells, len(queries.order)
    if len(cells.centres) == 1:
        everyone = np.arange(n_queries, dtype=np.int32)[None], np.array([n_queries])
        yield _plan(queries, queries.order, *everyone, panels, rule, is_last=True)
        return
    step = _STRIP_VISITS // len(cells.centres)
    for first in range(0, n_queries, step):
        strip = queries.order[first : first + step]
        visits = Visits(queries.codes[strip].view(np.int16), cells)
        for share in shares:
            visitors = visits.within(share * queries.radii.codes[strip])
            yield _plan(queries, strip, *visitors, panels, rule, is_last=share == 1)


def _plan(
    queries: Queries,
    strip: np.ndarray,
    visitors: np.ndarray,
    counts: np.ndarray,
    panels: Panels,
    rule: int,
    is_last: bool,
) -> Plan:
    # The last bundle of queries is read whole, so there is room after it.
    listed = np.zeros(counts.sum() + BUNDLE_QUERIES, np.int32)
    tiles = np.empty((2 * len(listed), 4), np.int32)
    rows = (panels.labels, panels.cells.edges)
    count = _cut_into_tiles(queries.labels, strip, visitors, counts, *rows, rule, listed, tiles)
    return Plan(listed, tiles[:count], rule, strip, is_last)


@lean_kernel
def _cut_into_tiles(
    labels: np.ndarray,
    strip: np.ndarray,
    visitors: np.ndarray,
    counts: np.ndarray,
    row_labels: np.ndarray,
    edges: np.ndarray,
    rule: int,
    listed: np.ndarray,
    tiles: np.ndarray,
) -> int:
    """List each cell's visitors, which are places in the strip, and count the tiles."""
    n_tiles = first = 0
    for cell in range(len(counts)):
        last, top, bottom = first + counts[cell], edges[cell], edges[cell + 1]
        for place in range(first, last):
            listed[place] = strip[visitors[cell, place - first]]
        while first < last:
            end, label = min(first + TILE_QUERIES, last), labels[listed[first]]
            while rule == SAME_LABEL and labels[listed[end - 1]] != label:
                end -= 1
            low = high = top
            if rule != ANY_LABEL and labels[listed[end - 1]] == label:
                low = _first_at_least(row_labels, label + 0, top, bottom)
                high = _first_at_least(row_labels, label + 1, low, bottom)
            ranges = ((low, high), (0, 0)) if rule == SAME_LABEL else ((top, low), (high, bottom))
            for start, stop in ranges:
                tiles[n_tiles, 0], tiles[n_tiles, 1] = first, end
                tiles[n_tiles, 2], tiles[n_tiles, 3] = start, stop
                n_tiles += start < stop
            first = end
    return n_tiles


@inner_kernel
def _first_at_least(increasing: np.ndarray, value: int, start: int, stop: int) -> int:
    if start < stop and increasing[stop - 1] < value:
        return stop
    while start < stop and increasing[start] < value:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if increasing[middle] < value else (start, middle)
    return start
