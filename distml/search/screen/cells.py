"""Voronoi cells of nearby codes, so that a query can skip most of a block without screening it.

A code's cell is that of the nearest centre, which has the highest score. Two things bound the
distance from a query to a cell: the ball around its members, and the hyperplane that touches them,
square to the line from the query's own centre.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from distml.kernels.jit import inner_kernel, lean_kernel
from distml.kernels.simd import lowest_bit

# Scores are worked through in strips that stay in the cache.
_STRIP_SCORES = 2**17

_LLOYD_STEPS = 2


class Cells(NamedTuple):
    """A block's cells. Cell b holds positions `edges[b]` to `edges[b + 1]`.

    Each of its members scores at least `margins[a, b]` more for centre b than for centre a.
    """

    centres: np.ndarray
    spacings: np.ndarray
    margins: np.ndarray
    radii: np.ndarray
    edges: np.ndarray


def fit_centres(points: np.ndarray, count: int) -> np.ndarray:
    """Place centres by a few steps of k-means. Bad ones cost time, but never a result."""
    centres = points[:: len(points) // count][:count].copy()
    for _ in range(_LLOYD_STEPS):
        cells = centre_scores(points, centres).argmax(axis=1)
        _move_to_means(centres, np.ascontiguousarray(points), cells, np.zeros(count, np.float32))
    return centres


def centre_scores(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return shape (n_points, n_centres). Centres may have only the leading coordinates."""
    extended = np.ones((len(points), centres.shape[1] + 1), np.float32)  # to subtract within BLAS
    extended[:, :-1] = points[:, : centres.shape[1]]
    return extended @ np.vstack([centres.T, -np.vecdot(centres, centres) / 2])


def share_visited(queries: np.ndarray, radii: np.ndarray, centres: np.ndarray) -> float:
    """Estimate the share of cells that queries visit, as if each were full to its bisectors."""
    scores = centre_scores(queries, centres)
    drops = scores.max(axis=1, keepdims=True) - scores
    return float(np.mean(drops <= radii[:, None] * _spacings(centres)[scores.argmax(axis=1)]))


def own_cells(codes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return each code's cell."""
    cells = np.zeros(len(codes), np.int32)
    for strip, scores in _strips_of_scores(codes, centres):
        cells[strip] = scores.argmax(axis=1)
    return cells


def _strips_of_scores(codes: np.ndarray, centres: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    step = _STRIP_SCORES // len(centres)
    for start in range(0, len(codes) if len(centres) > 1 else 0, step):
        yield slice(start, start + step), centre_scores(codes[start : start + step], centres)


class Members(NamedTuple):
    """Some codes' cells, with the least margins and greatest squared radii that they give these."""

    cells: np.ndarray
    margins: np.ndarray
    squared_radii: np.ndarray


def assign(codes: np.ndarray, centres: np.ndarray) -> Members:
    """Put codes in their cells."""
    margins = np.full((len(centres), len(centres)), np.inf, np.float32)
    cells, radii = np.zeros(len(codes), np.int32), np.zeros(len(centres), np.float32)
    for strip, scores in _strips_of_scores(codes, centres):
        cells[strip] = scores.argmax(axis=1)
        _enclose(codes[strip], scores, cells[strip], centres.shape[1], margins, radii)
    return Members(cells, margins, radii)


def make_cells(pieces: Sequence[Members], centres: np.ndarray) -> Cells:
    """Return the cells that the pieces of a block do not leave empty."""
    sizes = np.sum([np.bincount(piece.cells, minlength=len(centres)) for piece in pieces], axis=0)
    used, error = np.flatnonzero(sizes), _rounding_error(centres.shape[1])
    margins = reduce(np.minimum, (piece.margins for piece in pieces))
    squared_radii = reduce(np.maximum, (piece.squared_radii for piece in pieces))
    return Cells(
        centres[used],
        _spacings(centres[used]),
        np.ascontiguousarray(margins[used].T[used] - error),
        np.sqrt(squared_radii[used] + error),
        np.append(0, np.cumsum(sizes[used])),
    )


class Visits:
    """The cells that a strip of queries have still to visit."""

    def __init__(self, codes: np.ndarray, cells: Cells) -> None:
        self._codes, self._cells = codes, cells
        self._scores = centre_scores(codes, cells.centres)
        self._own = self._scores.argmax(axis=1)
        self._best = self._scores[np.arange(len(codes)), self._own]

    def within(self, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List for each cell, with their count, the queries that are in it or may reach it.

        No query visits a cell twice.
        """
        n_cells, width = self._cells.centres.shape
        visitors = np.empty((n_cells, len(radii)), np.int32)
        counts, flags = np.zeros(n_cells, np.int64), np.zeros(-(-n_cells // 8), np.int64)
        queries = (self._codes, self._scores, self._own, self._best, radii, _rounding_error(width))
        _list_visitors(*queries, self._cells, flags.view(np.uint8), flags, visitors, counts)
        return visitors, counts


@lean_kernel
def _list_visitors(
    codes: np.ndarray,
    scores: np.ndarray,
    own: np.ndarray,
    best: np.ndarray,
    radii: np.ndarray,
    error: np.float32,
    cells: Cells,
    flags: np.ndarray,
    flags_by_eights: np.ndarray,
    visitors: np.ndarray,
    counts: np.ndarray,
) -> None:
    """The score of a cell that has been visited becomes NaN."""
    centres, spacings, margins, cell_radii, _ = cells
    for query in range(len(own)):
        home, radius, highest = own[query], radii[query], best[query]
        norm = _squared_norm(codes, query, centres.shape[1]) - error
        for cell in range(len(centres)):
            score, touching = scores[query, cell], radius + cell_radii[cell]
            crosses_plane = margins[home, cell] + highest - score <= radius * spacings[home, cell]
            flags[cell] = crosses_plane & (norm - score - score <= touching * touching)
        flags[home] = not np.isnan(scores[query, home])
        for index in range(len(flags_by_eights)):
            word = flags_by_eights[index]
            while word:
                cell = 8 * index + lowest_bit(word) // 8
                word &= word - 1
                visitors[cell, counts[cell]], scores[query, cell] = query, np.nan
                counts[cell] += 1


def _rounding_error(width: int) -> np.float32:
    """Bound what float32 can lose in a few scores, or squared distances, of codes."""
    return np.float32((4 * width + 64) * 2.0**-24 * 2.0**30)


@lean_kernel
def _enclose(
    codes: np.ndarray,
    scores: np.ndarray,
    cells: np.ndarray,
    width: int,
    margins: np.ndarray,
    squared_radii: np.ndarray,
) -> None:
    for row in range(len(cells)):
        own = cells[row]
        best = scores[row, own]
        squared_radii[own] = max(squared_radii[own], _squared_norm(codes, row, width) - 2 * best)
        for cell in range(scores.shape[1]):
            margins[own, cell] = min(margins[own, cell], best - scores[row, cell])


@inner_kernel
def _squared_norm(codes: np.ndarray, row: int, width: int) -> np.float32:
    total = np.int32(0)
    for column in range(width):
        total = np.int32(total + np.int32(codes[row, column]) * np.int32(codes[row, column]))
    return np.float32(total)


@lean_kernel
def _move_to_means(
    centres: np.ndarray, points: np.ndarray, cells: np.ndarray, counts: np.ndarray
) -> None:
    for row in range(len(cells)):
        cell = cells[row]
        counts[cell] += 1
        for column in range(centres.shape[1]):
            centres[cell, column] += (points[row, column] - centres[cell, column]) / counts[cell]


def _spacings(centres: np.ndarray) -> np.ndarray:
    """Return the distances between centres, rounded up."""
    scores = centre_scores(centres, centres)
    squared = 2 * (np.diag(scores)[:, None] - scores) + _rounding_error(centres.shape[1])
    return np.sqrt(squared)
