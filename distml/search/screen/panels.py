"""The two sides of a search, encoded for the screen. No layout depends on the CPU."""

from typing import NamedTuple

import numpy as np

from distml.core.grouping import group_by
from distml.kernels.jit import inner_kernel, kernel
from distml.kernels.simd import zeros_on_cache_lines
from distml.search.screen.cells import Cells, make_cells, own_cells
from distml.search.screen.codes import Screen, encode, read_only
from distml.search.screen.metrics import INNER_PRODUCT, lengths
from distml.search.screen.tree import Tree, make_tree

NO_ROW = -1
NO_LIMIT = np.iinfo(np.int32).min

# One pair of coordinates of all a panel's rows fills a cache line.
PANEL_ROWS = 16

# Farther than any two codes are apart.
_EVERYWHERE = 2.0**17


class Panels(NamedTuple):
    """A block's codes in order of cell, then label. Position p is row `first_row + order[p]`.

    `codes` has shape (panel, pair of coordinates, row), and `biases` (panel, stage, row): what
    each stage adds to `-|x|^2 / 2`. Panels come in twos, as wide vectors take two at a time.
    """

    first_row: int
    order: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    codes: np.ndarray
    biases: np.ndarray
    stages: np.ndarray
    are_faithful: bool
    cells: Cells


class Radii(NamedTuple):
    """How far each query searches among `codes`. A hit scores above its `limits` at each stage.

    A squared distance d of query q is `offset + gains[q] * d` between unrounded points.
    """

    codes: np.ndarray
    limits: np.ndarray
    norms: np.ndarray
    gains: np.ndarray
    offset: float
    slack: float


class Queries(NamedTuple):
    """`order` lists the queries by label and then cell. None finds a row of its own group."""

    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    order: np.ndarray
    codes: np.ndarray
    are_faithful: bool
    metric: int
    radii: Radii


Searchable = Panels | Tree


def make_searchable(
    rows: np.ndarray,
    labels: np.ndarray,
    first_row: int,
    screen: Screen,
    groups: np.ndarray | None = None,
) -> Searchable:
    """Encode a block of the rows that are searched. By default each is a group, of its number."""
    groups = np.arange(first_row, first_row + len(rows)) if groups is None else groups
    labels, groups = labels.astype(np.int32), groups.astype(np.int32)
    if screen.has_trees:
        return make_tree(rows, labels, groups, first_row)
    codes, norms, are_faithful = encode(rows, screen)
    homes, cells = make_cells(codes.view(np.int16), screen.centres)
    order, n_panels = _sorted_by(homes, labels), 2 * -(-len(rows) // (2 * PANEL_ROWS))
    panels = zeros_on_cache_lines((n_panels, codes.shape[1], PANEL_ROWS), np.int32)
    biases = zeros_on_cache_lines((n_panels, norms.shape[1], PANEL_ROWS), np.int32)
    biases[:, 0] = NO_LIMIT  # so that the padding is never a hit
    _interleave(codes, norms, order, panels, biases)
    sides = (order, labels[order], groups[order])
    return Panels(first_row, *sides, panels, biases, screen.stages, are_faithful, cells)


def make_queries(
    rows: np.ndarray, labels: np.ndarray, screen: Screen, groups: np.ndarray | None = None
) -> Queries:
    """Encode queries, which by default belong to no group. They start with no limit on distance."""
    groups = np.full(len(rows), NO_ROW) if groups is None else groups
    labels, groups = labels.astype(np.int32), groups.astype(np.int32)
    codes, norms, are_faithful = encode(rows, screen, are_queries=True)
    order = _sorted_by(labels, own_cells(codes.view(np.int16), screen.centres))
    gains, offset = np.full(len(rows), screen.scale**2), 0.0
    if screen.metric == INNER_PRODUCT:  # on the sphere, 2 - 2 q.x / (|q| longest)
        sizes = lengths(rows) * screen.longest
        gains, offset = 2 * gains / np.where(sizes > 0, sizes, 1), 2 * screen.scale**2
    everywhere = np.full(len(rows), _EVERYWHERE, np.float32)
    limits = np.full(norms.shape, NO_LIMIT, np.int32)
    radii = Radii(everywhere, limits, norms, gains, offset, screen.slack)
    rows = read_only(rows)
    return Queries(rows, labels, groups, order, codes, are_faithful, screen.metric, radii)


@inner_kernel
def set_radius(radii: Radii, query: int, radius: float) -> None:
    """Let the screen reject the codes that are farther than this from a query's."""
    radii.codes[query] = radius
    for stage in range(radii.limits.shape[1]):
        limit = np.floor((radii.norms[query, stage] - radius * radius) / 2) - 1
        radii.limits[query, stage] = max(limit, NO_LIMIT)


@inner_kernel
def radius_for(radii: Radii, query: int, squared_distance: float) -> float:
    """Return a radius among codes that holds every row within a squared distance of a query."""
    between_points = max(radii.offset + radii.gains[query] * squared_distance, 0.0)
    radius = np.sqrt(between_points) + radii.slack
    return radius if radius < _EVERYWHERE else _EVERYWHERE  # also where the scale overflows


@kernel
def set_radii(radii: Radii, squared_distances: np.ndarray) -> None:
    """Let the screen reject the rows that are farther than these from the queries."""
    for query in range(len(squared_distances)):
        set_radius(radii, query, radius_for(radii, query, squared_distances[query]))


def _sorted_by(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    order = group_by(minor, int(minor.max(initial=0)) + 1)[1]
    return order[group_by(major[order], int(major.max(initial=0)) + 1)[1]]


@kernel
def _interleave(
    codes: np.ndarray, norms: np.ndarray, order: np.ndarray, panels: np.ndarray, biases: np.ndarray
) -> None:
    for position in range(len(order)):
        row, panel, lane = order[position], position // PANEL_ROWS, position % PANEL_ROWS
        before = 0
        for stage in range(norms.shape[1]):
            biases[panel, stage, lane] = before - norms[row, stage] // 2
            before = norms[row, stage] // 2
        for pair in range(codes.shape[1]):
            panels[panel, pair, lane] = codes[row, pair]
