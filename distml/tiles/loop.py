"""The blocked search loop: which tiles to visit, and which pairs of a tile pass the screen."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distml.jit import inner_kernel, kernel, to_fixed_tuple
from distml.tiles.cells import STRIP_HEIGHTS, Travellers, next_visits
from distml.tiles.panels import NO_LIMIT, Panels, Queries
from distml.tiles.rowwise import prefetch_row, row_distance
from distml.tiles.simd import (
    GROUP_QUERIES,
    PANEL_ROWS,
    lowest_bit,
    screen_panel,
    sum_squares_by_eights,
)

_TILE_QUERIES = 16 * GROUP_QUERIES
_TILE_ROWS = 512
TILE_PAIRS = _TILE_QUERIES * _TILE_ROWS
_LOOKAHEAD = 4


class Plan(NamedTuple):
    """Each of `tiles` is (first, end, start, stop): `queries[first:end]` meet those positions."""

    queries: np.ndarray
    tiles: np.ndarray


class Hits(NamedTuple):
    """Room for the pairs of a tile, and for the scores of one panel."""

    queries: np.ndarray
    positions: np.ndarray
    scores: np.ndarray
    panel_scores: np.ndarray

    @classmethod
    def empty(cls) -> "Hits":
        queries, positions, scores = np.empty((3, TILE_PAIRS), np.int32)
        return cls(queries, positions, scores, np.empty((GROUP_QUERIES, PANEL_ROWS + 1), np.int32))


def plans(
    queries: Queries, panels: Panels, same_label: bool, legs: tuple[float, ...] = (1,)
) -> Iterator[Plan]:
    """Yield tiles that cover each wanted pair within reach, once.

    With `same_label` they hold no pair of two labels. Without it, they may hold some of one label.
    Each leg goes out to a share of the queries' reaches, as they stand when it is asked for.
    """
    cells, n_queries = panels.cells, len(queries.labels)
    if len(cells.centres) == 1:
        everyone = np.arange(n_queries, dtype=np.int32)[None]
        yield Plan(
            *_plan(queries, everyone[0], everyone, np.array([n_queries]), panels, same_label)
        )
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


@inner_kernel
def screen_tile(queries: Queries, panels: Panels, plan: Plan, tile: int, hits: Hits) -> int:
    """List the pairs of a tile that pass the screen, and count them."""
    first, end, start, stop = to_fixed_tuple(plan.tiles[tile], 4)
    count, scores = 0, hits.panel_scores
    for place in range(first, end, GROUP_QUERIES):
        group = to_fixed_tuple(plan.queries[place:], GROUP_QUERIES)
        for panel in range(start // PANEL_ROWS, (stop - 1) // PANEL_ROWS + 1):
            if not screen_panel(
                queries.codes, queries.limits, group, panels.codes, panels.biases, panel, scores
            ):
                continue
            top = panel * PANEL_ROWS
            in_tile = (1 << min(stop - top, PANEL_ROWS)) - (1 << max(start - top, 0))
            for member in range(min(GROUP_QUERIES, end - place)):
                mask = scores[member, PANEL_ROWS] & in_tile
                while mask:
                    lane = lowest_bit(mask)
                    hits.queries[count] = plan.queries[place + member]
                    hits.positions[count], hits.scores[count] = top + lane, scores[member, lane]
                    mask &= mask - 1
                    count += 1
    return count


@inner_kernel
def prefetch_hit(rows: np.ndarray, panels: Panels, hits: Hits, hit: int, count: int) -> None:
    """Start loading the row of a later hit, as rows lie all over memory."""
    prefetch_row(rows, panels.order[hits.positions[min(hit + _LOOKAHEAD, count - 1)]])


@inner_kernel
def confirmed(queries: Queries, query: int, rows: np.ndarray, row: int, bound: float) -> float:
    """Return a pair's `squared_distance`, or infinity if a quicker sum shows it is above `bound`."""
    if 2 * queries.codes.shape[1] < rows.shape[1]:  # few hits on leading axes are true ones
        rough = row_distance(queries.rows, query, rows, row)
        # Float32 errs by a share of the sum, save that it may overflow or round up from next to 0.
        if bound + 1e-30 < rough * (1 - (rows.shape[1] + 8) * 2.0**-23) < np.inf:
            return np.inf
    return squared_distance(queries.rows, query, rows, row)


@inner_kernel
def squared_distance(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> float:
    """The float64 distance that decides every result."""
    total = sum_squares_by_eights(left, left_row, right, right_row)
    for column in range(left.shape[1] // 8 * 8, left.shape[1]):
        total += (np.float64(left[left_row, column]) - np.float64(right[right_row, column])) ** 2
    return total
