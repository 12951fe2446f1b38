"""Cells of nearby codes, so that a query can pass over most of a block without screening it.

A code's *height* over centre c is `x . c - |c|^2 / 2`, and its cell is that of the greatest height,
which is the nearest centre's. Two things bound the distance from a query to a cell: the ball around
its members, and the *wall* that touches them, square to the line from the query's own centre.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distml.kernels.jit import inner_kernel, kernel
from distml.kernels.simd import lowest_bit

# Heights are worked through in strips that stay in the cache.
STRIP_HEIGHTS = 2**17

_LLOYD_STEPS = 2


class Cells(NamedTuple):
    """A block's cells. Cell b holds positions `edges[b]` to `edges[b + 1]`.

    Each of its members is at least `walls[a, b]` higher over centre b than over centre a.
    """

    centres: np.ndarray
    spacings: np.ndarray
    walls: np.ndarray
    radii: np.ndarray
    edges: np.ndarray


def fit_centres(points: np.ndarray, count: int) -> np.ndarray:
    """Place centres by a few steps of k-means. Bad ones cost time, but never a result."""
    centres = points[:: len(points) // count][:count].copy()
    for _ in range(_LLOYD_STEPS):
        _move_to_means(centres, points, heights(points, centres).argmax(axis=1))
    return centres


def heights(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return shape (n_points, n_centres). Centres may have only the leading coordinates."""
    products = points[:, : centres.shape[1]].astype(np.float32, copy=False) @ centres.T
    products -= np.einsum("ij,ij->i", centres, centres) / 2
    return products


def share_visited(queries: np.ndarray, reaches: np.ndarray, centres: np.ndarray) -> float:
    """Estimate the share of cells that queries reach, as if each were full to its bisectors."""
    over = heights(queries, centres)
    drops = over.max(axis=1, keepdims=True) - over
    return float(np.mean(drops <= reaches[:, None] * _spacings(centres)[over.argmax(axis=1)]))


def home_cells(codes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return each code's cell."""
    homes = np.zeros(len(codes), np.int32)
    for strip, over in _strips_of_heights(codes, centres):
        homes[strip] = over.argmax(axis=1)
    return homes


def _strips_of_heights(
    codes: np.ndarray, centres: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    step = STRIP_HEIGHTS // len(centres)
    for start in range(0, len(codes) if len(centres) > 1 else 0, step):
        yield slice(start, start + step), heights(codes[start : start + step], centres)


def make_cells(codes: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, Cells]:
    """Return each code's cell, and the cells that are not empty."""
    walls = np.full((len(centres), len(centres)), np.inf, np.float32)
    homes, radii = np.zeros(len(codes), np.int32), np.zeros(len(centres), np.float32)
    for strip, over in _strips_of_heights(codes, centres):
        homes[strip] = over.argmax(axis=1)
        _enclose(codes[strip], over, homes[strip], centres.shape[1], walls, radii)
    sizes = np.bincount(homes, minlength=len(centres))
    used, error = np.flatnonzero(sizes), _rounding_error(centres.shape[1])
    return homes, Cells(
        centres[used],
        _spacings(centres[used]),
        np.ascontiguousarray(walls[np.ix_(used, used)].T - error),
        np.sqrt(radii[used] + error),
        np.concatenate([[0], np.cumsum(sizes[used])]),
    )


class Travellers(NamedTuple):
    """Queries' codes, their heights `over` each cell, and their own cells with those heights."""

    codes: np.ndarray
    over: np.ndarray
    homes: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, cells: Cells) -> "Travellers":
        over = heights(codes, cells.centres)
        homes = over.argmax(axis=1)
        return cls(codes, over, homes, over[np.arange(len(over)), homes])


@kernel
def next_visits(
    travellers: Travellers, reaches: np.ndarray, cells: Cells
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each cell the queries that are at home in it or may reach it, and their count.

    Their heights over the cell become NaN, so that no query visits it twice.
    """
    codes, over, homes, levels = travellers
    n_cells, width = cells.centres.shape
    spacings, walls, radii = cells.spacings, cells.walls, cells.radii
    visitors = np.empty((n_cells, len(homes)), np.int32)
    counts, wanted = np.zeros(n_cells, np.int64), np.zeros(-(-n_cells // 8) * 8, np.uint8)
    words, error = wanted.view(np.int64), _rounding_error(width)
    for query, home in enumerate(homes):
        reach, norm = reaches[query], _squared_norm(codes, query, width) - error
        level = levels[query]
        for cell in range(n_cells):
            height = over[query, cell]
            past_wall = walls[home, cell] + level - height <= reach * spacings[home, cell]
            in_ball = norm - height - height <= (reach + radii[cell]) * (reach + radii[cell])
            wanted[cell] = past_wall & in_ball
        wanted[home] = not np.isnan(over[query, home])
        for index in range(len(words)):
            word = words[index]
            while word:
                cell = 8 * index + lowest_bit(word) // 8
                word &= word - 1
                visitors[cell, counts[cell]], over[query, cell] = query, np.nan
                counts[cell] += 1
    return visitors, counts


@kernel
def _rounding_error(width: int) -> np.float32:
    """Bound what float32 can lose in a few heights, or squared distances, of codes."""
    return np.float32((4 * width + 64) * 2.0**-24 * 2.0**30)


@kernel
def _enclose(
    codes: np.ndarray,
    over: np.ndarray,
    homes: np.ndarray,
    width: int,
    walls: np.ndarray,
    squared_radii: np.ndarray,
) -> None:
    for row, home in enumerate(homes):
        level = over[row, home]
        squared_radii[home] = max(squared_radii[home], _squared_norm(codes, row, width) - 2 * level)
        for cell in range(over.shape[1]):
            walls[home, cell] = min(walls[home, cell], level - over[row, cell])


@inner_kernel
def _squared_norm(codes: np.ndarray, row: int, width: int) -> np.float32:
    total = np.int32(0)
    for column in range(width):
        total += np.int32(codes[row, column]) * np.int32(codes[row, column])
    return np.float32(total)


@kernel
def _move_to_means(centres: np.ndarray, points: np.ndarray, homes: np.ndarray) -> None:
    counts = np.zeros(len(centres), np.float32)
    for row, home in enumerate(homes):
        counts[home] += 1
        for column in range(centres.shape[1]):
            centres[home, column] += (points[row, column] - centres[home, column]) / counts[home]


def _spacings(centres: np.ndarray) -> np.ndarray:
    """Return the distances between centres, rounded up."""
    over = heights(centres, centres)
    squared = 2 * (np.diag(over)[:, None] - over) + _rounding_error(centres.shape[1])
    return np.sqrt(squared)
