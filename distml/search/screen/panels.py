"""The two sides of a search, encoded for the screen. No layout depends on the CPU."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distml.core.grouping import group_by
from distml.kernels.jit import inner_kernel, lean_kernel
from distml.kernels.simd import zeros_on_cache_lines
from distml.search.screen.cells import Cells, Members, assign, make_cells, own_cells
from distml.search.screen.codes import Encoded, Screen, encode, read_only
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

    A panel has a line for each pair of coordinates, and before each stage's a line of what that
    stage adds to `-|x|^2 / 2`. `lines` has the first stage of all panels, then the second, as most
    are never read past the first. Panels come in twos, as wide vectors take two at a time.
    """

    first_row: int
    order: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    lines: np.ndarray
    n_panels: int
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


class Piece(NamedTuple):
    """Some rows of a block, encoded. That is most of the work, and pieces can share it out."""

    encoded: Encoded
    members: Members


def make_piece(rows: np.ndarray, screen: Screen) -> Piece:
    encoded = encode(rows, screen)
    return Piece(encoded, assign(encoded.codes.view(np.int16), screen.centres))


def make_panels(
    pieces: Sequence[Piece], labels: np.ndarray, groups: np.ndarray, first_row: int, screen: Screen
) -> Panels:
    """Join the consecutive pieces of a block of the rows that are searched."""
    labels, groups = labels.astype(np.int32), groups.astype(np.int32)
    members, stages = [piece.members for piece in pieces], screen.stages
    order = _sorted_by(np.concatenate([piece.cells for piece in members]), labels)
    n_panels = 2 * -(-len(order) // (2 * PANEL_ROWS))
    lines = zeros_on_cache_lines((n_panels * (stages[-1] + len(stages) - 1), PANEL_ROWS), np.int32)
    first = 0
    for (codes, norms, _), _ in pieces:
        _interleave(codes, norms, first, order, stages, n_panels, lines)
        first += len(codes)
    are_faithful = all(piece.encoded.are_faithful for piece in pieces)
    sides = (order, labels[order], groups[order])
    cells = make_cells(members, screen.centres)
    return Panels(first_row, *sides, lines, n_panels, stages, are_faithful, cells)


def make_searchable(
    rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, first_row: int, screen: Screen
) -> Searchable:
    """Make a block searchable in one go."""
    if screen.has_trees:
        return make_tree(rows, labels, groups, first_row)
    return make_panels([make_piece(rows, screen)], labels, groups, first_row, screen)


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


@lean_kernel
def set_radii(radii: Radii, squared_distances: np.ndarray) -> None:
    """Let the screen reject the rows that are farther than these from the queries."""
    for query in range(len(squared_distances)):
        set_radius(radii, query, radius_for(radii, query, squared_distances[query]))


def _sorted_by(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    order = group_by(minor, int(minor.max(initial=0)) + 1)[1]
    return order[group_by(major[order], int(major.max(initial=0)) + 1)[1]]


@lean_kernel
def _interleave(
    codes: np.ndarray,
    norms: np.ndarray,
    first: int,
    order: np.ndarray,
    stages: np.ndarray,
    n_panels: int,
    lines: np.ndarray,
) -> None:
    """Put the codes of a piece, which starts at row `first` of its block, into their panels."""
    for position in range(len(order)):
        row = np.uint64(order[position] - first)
        if row >= np.uint64(len(codes)):  # as those before the piece also are
            continue
        panel, lane, before = position // PANEL_ROWS, position % PANEL_ROWS, 0
        for stage in range(len(stages) - 1):
            start, stop = stages[stage], stages[stage + 1]
            line = n_panels * (start + stage) + panel * (stop - start + 1)
            lines[line, lane], before = before - norms[row, stage] // 2, norms[row, stage] // 2
            for pair in range(start, stop):
                lines[np.uint64(line + 1 + pair - start), lane] = codes[row, np.uint64(pair)]
