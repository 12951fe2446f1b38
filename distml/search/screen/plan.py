"""Which tiles a search visits: cell by cell, in sizes that stay in the cache."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distml.kernels.jit import inner_kernel, kernel
from distml.kernels.simd import GROUP_QUERIES, PANEL_ROWS
from distml.search.screen.cells import STRIP_HEIGHTS, Travellers, next_visits
from distml.search.screen.panels import NO_LIMIT, Panels, Queries

_TILE_QUERIES = 16 * GROUP_QUERIES
_TILE_ROWS = 512
TILE_PAIRS = _TILE_QUERIES * _TILE_ROWS


class Plan(NamedTuple):
    """Each of `tiles` is (first, end, start, stop): `queries[first:end]` meet those positions."""

    queries: np.ndarray
    tiles: np.ndarray


def plans(
    queries: Queries, panels: Panels, same_label: bool, legs: tuple[float, ...] = (1,)
) -> Iterator[Plan]:
    """Yield tiles that cover each wanted pair within reach, once.

    With `same_label` they hold no pair of two labels. Without it, they may hold some of one label.
    Each leg goes out to a share of the queries' reaches, as they stand when it is asked for.
    """
    cells, n_queries = panels.cells, len(queries.labels)
    if len(cells.centres) == 1:
        everyone = np.arange(n_queries, dtype=np.int32)[None], np.array([n_queries])
        yield Plan(*_plan(queries, queries.route, *everyone, panels, same_label))
        return
    step = 2 * STRIP_HEIGHTS // len(cells.centres)
    for first in range(0, n_queries, step):
        strip = queries.route[first : first + step]
        travellers = Travellers.of(queries.codes[strip].view(np.int16), cells)
        for share in legs:
            visits = next_visits(travellers, share * queries.reaches[strip], cells)
            yield Plan(*_plan(queries, strip, *visits, panels, same_label))


@kernel
def _plan(
    queries: Queries,
    strip: np.ndarray,
    visitors: np.ndarray,
    counts: np.ndarray,
    panels: Panels,
    same_label: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Cut each cell's visitors and rows into tiles. Visitors are places in the strip of queries."""
    # The last group of queries is read whole, so there is room after it.
    listed = np.zeros(counts.sum() + GROUP_QUERIES, np.int32)
    most_rows = min(_TILE_ROWS, max(1, 2**15 // (panels.codes.shape[1] * 64)) * 64)
    labels, row_labels, limits = queries.labels, panels.labels, queries.limits
    tiles, first = [(0, 0, 0, 0)], 0
    for cell, count in enumerate(counts):
        last, top, bottom = first + count, panels.cells.edges[cell], panels.cells.edges[cell + 1]
        for place in range(count):
            listed[first + place] = strip[visitors[cell, place]]
        while first < last:
            end, label = min(first + _TILE_QUERIES, last), labels[listed[first]]
            while same_label and labels[listed[end - 1]] != label:
                end -= 1
            low = _first_at_least(row_labels, label, top, bottom)
            is_one_label = labels[listed[end - 1]] == label
            high = _first_at_least(row_labels, label + is_one_label, low, bottom)
            # Until a query has a limit every pair passes, so its first tiles are small.
            size = PANEL_ROWS if limits[listed[first]] == NO_LIMIT else most_rows
            ranges = ((low, high), (0, 0)) if same_label else ((top, low), (high, bottom))
            for start, stop in ranges:
                while start < stop:
                    tiles.append((first, end, start, min(start - start % PANEL_ROWS + size, stop)))
                    start, size = tiles[-1][3], min(2 * size, most_rows)
            first = end
    return listed, np.array(tiles)[1:]


@inner_kernel
def _first_at_least(increasing: np.ndarray, value: int, start: int, stop: int) -> int:
    if start == stop or increasing[start] >= value:
        return start
    if increasing[stop - 1] < value:
        return stop
    return start + int(np.searchsorted(increasing[start:stop], value))
