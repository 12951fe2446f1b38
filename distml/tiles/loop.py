"""The blocked search loop: which tiles to visit, and which pairs of a tile pass the screen."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from distml.jit import kernel
from distml.tiles.screen import Screen, encode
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

_NEVER = np.iinfo(np.int32).min


class Panels(NamedTuple):
    """A block's codes in order of label. Position p is row `first_row + order[p]`."""

    first_row: int
    order: np.ndarray
    labels: np.ndarray
    codes: np.ndarray
    biases: np.ndarray


class Queries(NamedTuple):
    """Queries in order of label. A pair passes the screen if its score is above the limit."""

    rows: np.ndarray
    labels: np.ndarray
    codes: np.ndarray
    norms: np.ndarray
    limits: np.ndarray
    scale: float
    slack: float


def make_panels(rows: np.ndarray, labels: np.ndarray, first_row: int, screen: Screen) -> Panels:
    """Encode a block of the rows that are searched."""
    order = np.argsort(labels, kind="stable").astype(np.int32)
    codes, norms = encode(rows, screen)
    n_panels = -(-len(rows) // PANEL_ROWS)
    biases = np.full(n_panels * PANEL_ROWS, _NEVER, np.int32)
    biases[: len(rows)] = -(norms[order] // 2)
    panels = zeros_on_cache_lines((n_panels, codes.shape[1], PANEL_ROWS), np.int32)
    _interleave(codes, order, panels)
    return Panels(first_row, order, labels[order], panels, biases)


def make_queries(rows: np.ndarray, labels: np.ndarray, screen: Screen) -> Queries:
    """Encode queries, whose labels must be sorted. They start with no limit on distance."""
    return _queries(rows, labels, *encode(rows, screen), screen)


def queries_from(rows: np.ndarray, panels: Panels, screen: Screen) -> Queries:
    """Turn an encoded block into queries, in the panels' order, for a search the other way."""
    codes = panels.codes.mT.reshape(-1, panels.codes.shape[1])[: len(rows)]
    # The biases have lost the norms' last bit, and a smaller norm only lets more through.
    norms = -2 * panels.biases[: len(rows)].astype(np.int64)
    return _queries(rows[panels.order], panels.labels, codes, norms, screen)


def without_labels(panels: Panels) -> Panels:
    """Give every row label 0, for a search that ignores the classes."""
    return panels._replace(labels=np.zeros_like(panels.labels))


def _queries(
    rows: np.ndarray, labels: np.ndarray, codes: np.ndarray, norms: np.ndarray, screen: Screen
) -> Queries:
    codes = np.concatenate([codes, np.zeros((GROUP_QUERIES, codes.shape[1]), np.int32)])
    limits = np.full(len(codes), _NEVER, np.int32)
    limits[len(rows) :] = np.iinfo(np.int32).max
    return Queries(rows, labels, codes, norms, limits, screen.scale, screen.slack)


def zeros_on_cache_lines(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Start an array on a cache line, as a vector load that straddles two costs two."""
    size = math.prod(shape)
    padded = np.zeros(size + 64, dtype)
    start = -padded.ctypes.data % 64 // padded.itemsize
    return padded[start : start + size].reshape(shape)


@kernel
def _interleave(codes: np.ndarray, order: np.ndarray, panels: np.ndarray) -> None:
    for position, row in enumerate(order):
        for pair in range(codes.shape[1]):
            panels[position // PANEL_ROWS, pair, position % PANEL_ROWS] = codes[row, pair]


@kernel
def set_reach(queries: Queries, query: int, squared_distance: float) -> None:
    """Let the screen reject what is farther than this from a query."""
    reach = np.sqrt(squared_distance) * queries.scale + queries.slack
    queries.limits[query] = max(np.floor((queries.norms[query] - reach * reach) / 2) - 1, _NEVER)


@kernel
def set_reaches(queries: Queries, squared_distances: np.ndarray) -> None:
    for query in range(len(squared_distances)):
        set_reach(queries, query, max(squared_distances[query], 0.0))


@kernel
def plan_tiles(queries: Queries, panels: Panels, same_label: bool) -> np.ndarray:
    """List tiles, as (first query, end, first position, end), that cover every wanted pair.

    With `same_label` they hold no other pair. Without it, they may hold some of the same label.
    """
    labels, n_rows = queries.labels, len(panels.labels)
    most_rows = min(_TILE_ROWS, max(1, 2**15 // (panels.codes.shape[1] * 64)) * 64)
    tiles = [(0, 0, 0, 0)]
    first = 0
    while first < len(labels):
        end = min(first + _TILE_QUERIES, len(labels))
        label_end = np.searchsorted(labels, labels[first] + 1)
        if same_label:
            end = min(end, label_end)
        low = np.searchsorted(panels.labels, labels[first])
        high = np.searchsorted(panels.labels, labels[first] + 1) if end <= label_end else low
        # Until a query has a limit every pair passes, so its first tiles are small.
        size = PANEL_ROWS if queries.limits[first] == _NEVER else most_rows
        for start, stop in ((low, high), (0, 0)) if same_label else ((0, low), (high, n_rows)):
            while start < stop:
                tiles.append((first, end, start, min(start - start % PANEL_ROWS + size, stop)))
                start, size = tiles[-1][3], min(2 * size, most_rows)
        first = end
    return np.array(tiles)[1:]


@kernel
def screen_tile(queries: Queries, panels: Panels, tile: np.ndarray, hits: np.ndarray) -> int:
    """Write the (query, position) pairs of a tile that pass the screen, and count them."""
    first, end, start, stop = tile[0], tile[1], tile[2], tile[3]
    query_codes, limits, codes, biases = queries.codes, queries.limits, panels.codes, panels.biases
    masks = hits[TILE_PAIRS:].reshape(-1).view(np.uint32)
    count = 0
    for query in range(first, end, GROUP_QUERIES):
        for panel in range(start // PANEL_ROWS, (stop - 1) // PANEL_ROWS + 1):
            if not screen_panel(query_codes, limits, query, codes, biases, panel, masks):
                continue
            for member in range(min(GROUP_QUERIES, end - query)):
                mask = np.int64(masks[member])
                while mask:
                    position = panel * PANEL_ROWS + lowest_bit(mask)
                    mask &= mask - 1
                    if start <= position < stop:
                        hits[count, 0], hits[count, 1] = query + member, position
                        count += 1
    return count


@kernel
def new_hits() -> np.ndarray:
    """Room for every pair of a tile, and after them for the masks of one panel."""
    return np.empty((TILE_PAIRS + GROUP_QUERIES, 2), np.int32)


@kernel
def squared_distance(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> float:
    """The float64 distance that decides every result."""
    total = sum_squares_by_eights(left, left_row, right, right_row)
    for column in range(left.shape[1] // 8 * 8, left.shape[1]):
        total += (np.float64(left[left_row, column]) - np.float64(right[right_row, column])) ** 2
    return total
