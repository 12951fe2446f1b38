"""The search loop: which pairs of a tile pass the screen, and how far apart they really are."""

from typing import NamedTuple

import numpy as np

from distml.kernels.jit import inner_kernel, to_fixed_tuple
from distml.kernels.rowwise import prefetch_row, row_distance
from distml.kernels.simd import (
    GROUP_QUERIES,
    PANEL_ROWS,
    lowest_bit,
    screen_panel,
    sum_squares_by_eights,
)
from distml.search.screen.panels import Panels, Queries
from distml.search.screen.plan import TILE_PAIRS, Plan

_LOOKAHEAD = 4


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
    """Return a pair's `squared_distance`, or infinity if a quicker sum puts it above `bound`."""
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
