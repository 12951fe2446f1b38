"""The two sides of a search, encoded for the screen."""

from typing import NamedTuple

import numpy as np

from distml.core.grouping import counting_sort
from distml.kernels.jit import inner_kernel, kernel
from distml.kernels.simd import PANEL_ROWS, zeros_on_cache_lines
from distml.search.screen.cells import Cells, home_cells, make_cells
from distml.search.screen.codes import Screen, encode
from distml.search.screen.tree import Tree, make_tree

NO_LIMIT = np.iinfo(np.int32).min

# Farther than any two codes are apart.
_EVERYWHERE = 2.0**17


class Panels(NamedTuple):
    """A block's codes in order of cell, then label. Position p is row `first_row + order[p]`."""

    first_row: int
    order: np.ndarray
    labels: np.ndarray
    codes: np.ndarray
    biases: np.ndarray
    cells: Cells


class Queries(NamedTuple):
    """`route` lists the queries by label and then cell, which is how they travel.

    `reaches` are how far they search, between codes. That is the same as a score above the limit.
    """

    rows: np.ndarray
    labels: np.ndarray
    route: np.ndarray
    codes: np.ndarray
    norms: np.ndarray
    reaches: np.ndarray
    limits: np.ndarray
    scale: float
    slack: float


Searchable = Panels | Tree


def make_searchable(
    rows: np.ndarray, labels: np.ndarray, first_row: int, screen: Screen
) -> Searchable:
    """Encode a block of the rows that are searched."""
    if screen.has_trees:
        return make_tree(rows, labels, first_row)
    codes, norms = encode(rows, screen)
    homes, cells = make_cells(codes.view(np.int16), screen.centres)
    order = _sorted_by(homes, labels)
    n_panels = -(-len(rows) // PANEL_ROWS)
    biases = np.full(n_panels * PANEL_ROWS, NO_LIMIT, np.int32)
    panels = zeros_on_cache_lines((n_panels, codes.shape[1], PANEL_ROWS), np.int32)
    _interleave(codes, norms, order, panels, biases)
    return Panels(first_row, order, labels[order], panels, biases, cells)


def make_queries(rows: np.ndarray, labels: np.ndarray, screen: Screen) -> Queries:
    """Encode queries. They start with no limit on distance."""
    codes, norms = encode(rows, screen)
    route = _sorted_by(labels, home_cells(codes.view(np.int16), screen.centres))
    return _queries(rows, labels, route, codes, norms, screen)


def queries_from(rows: np.ndarray, panels: Searchable, screen: Screen) -> Queries:
    """Turn an encoded block into queries, for a search the other way."""
    labels = np.empty_like(panels.labels)
    labels[panels.order] = panels.labels
    if isinstance(panels, Tree):
        return make_queries(rows, labels, screen)
    codes, norms = _undo_interleaving(panels)
    return _queries(rows, labels, counting_sort(labels, panels.order), codes, norms, screen)


def without_labels(panels: Searchable) -> Searchable:
    """Give every row label 0, for a search that ignores the classes."""
    return panels._replace(labels=np.zeros_like(panels.labels))


@inner_kernel
def set_reach(queries: Queries, query: int, squared_distance: float) -> None:
    """Let the screen reject what is farther than this from a query."""
    reach = min(np.sqrt(squared_distance) * queries.scale + queries.slack, _EVERYWHERE)
    queries.reaches[query] = reach
    queries.limits[query] = max(np.floor((queries.norms[query] - reach * reach) / 2) - 1, NO_LIMIT)


@inner_kernel
def set_reaches(queries: Queries, squared_distances: np.ndarray) -> None:
    for query in range(len(squared_distances)):
        set_reach(queries, query, max(squared_distances[query], 0.0))


def _queries(
    rows: np.ndarray,
    labels: np.ndarray,
    route: np.ndarray,
    codes: np.ndarray,
    norms: np.ndarray,
    screen: Screen,
) -> Queries:
    reaches = np.full(len(rows), _EVERYWHERE, np.float32)
    limits = np.full(len(rows), NO_LIMIT, np.int32)
    return Queries(rows, labels, route, codes, norms, reaches, limits, screen.scale, screen.slack)


def _sorted_by(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    return counting_sort(major, counting_sort(minor, np.arange(len(minor), dtype=np.int32)))


@kernel
def _interleave(
    codes: np.ndarray, norms: np.ndarray, order: np.ndarray, panels: np.ndarray, biases: np.ndarray
) -> None:
    for position, row in enumerate(order):
        biases[position] = -(norms[row] // 2)
        for pair in range(codes.shape[1]):
            panels[position // PANEL_ROWS, pair, position % PANEL_ROWS] = codes[row, pair]


@kernel
def _undo_interleaving(panels: Panels) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes and norms. Those have lost their last bit, which only lets more through."""
    interleaved, biases = panels.codes, panels.biases
    codes = np.empty((len(panels.order), interleaved.shape[1]), np.int32)
    norms = np.empty(len(codes), np.int64)
    for position, row in enumerate(panels.order):
        norms[row] = -2 * np.int64(biases[position])
        for pair in range(codes.shape[1]):
            codes[row, pair] = interleaved[position // PANEL_ROWS, pair, position % PANEL_ROWS]
    return codes, norms
