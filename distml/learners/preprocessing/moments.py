"""Means and scatter in one pass, of all the rows or of each class.

A leaf sums in float64, measured from the mean of its first few rows, so a large offset costs no
precision. Leaves are merged as Chan, Golub and LeVeque describe.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from distml.core.grouping import group_by
from distml.data.rows import Rows
from distml.data.table import Table
from distml.kernels.jit import inner_kernel, kernel
from distml.kernels.rowwise import prefetch_row
from distml.kernels.symmetric import (
    MOST_NARROW_COLUMNS,
    add_narrow_products,
    add_products,
    mirror,
    padded,
)

# A strip stays in the first cache, unless BLAS needs more rows than that to reach its speed.
_STRIP_ROWS, _BLAS_STRIP_ROWS = 32, 256

# Centring a value takes as long as its products with this many columns.
_CENTRING_COLUMNS = 100
_LEAF_VALUES, _ROWS_PER_CLASS = 2**18, 2500


class Moments(NamedTuple):
    """`scatter` sums the products of deviations from the mean: a matrix, or just its diagonal."""

    n_rows: float
    mean: np.ndarray
    scatter: np.ndarray


class ClassMoments(NamedTuple):
    """The same for each class, along a first axis."""

    counts: np.ndarray
    means: np.ndarray
    scatters: np.ndarray


def moments(rows: Rows, *, diagonal: bool = False, weights: np.ndarray | None = None) -> Moments:
    """Return the moments of the columns. With `weights`, a count of rows is their total."""
    counts, means, scatters = class_moments(rows, None, diagonal=diagonal, weights=weights)
    return Moments(counts[0].item(), means[0], scatters[0])


def class_moments(
    rows: Rows,
    codes: np.ndarray | None,
    *,
    diagonal: bool = False,
    weights: np.ndarray | None = None,
) -> ClassMoments:
    """Return the moments of each class. Without codes, the rows are one class."""
    n_classes, n_columns = 1 if codes is None else int(codes.max()) + 1, rows.shape[1]
    shape = (n_classes, 1 if diagonal else n_columns, n_columns)
    size = n_classes * shape[1] * n_columns
    # A leaf's own moments must be small beside the work on its rows, and the leaf fit in memory.
    repaying = _ROWS_PER_CLASS * n_classes * shape[1] // (shape[1] + _CENTRING_COLUMNS)
    leaf_rows = max(_LEAF_VALUES, min(repaying * n_columns, max(2**22, 2 * size))) // n_columns
    function: Callable[..., ClassMoments]
    table, function = (Table(rows), _moments) if codes is None else (Table(rows, codes), _by_class)
    if weights is not None:
        labels = np.zeros(len(rows), np.int32) if codes is None else codes
        table, function = Table(rows, labels, weights), _weighted
    counts, means, scatters = table.reduce(function, shape, leaf_rows=leaf_rows, combine=_merged)
    return ClassMoments(counts, means, scatters[:, 0] if diagonal else scatters)


def _moments(block: np.ndarray, shape: tuple[int, int, int]) -> ClassMoments:
    return _listed(block, np.array([0, len(block)]), np.arange(len(block), dtype=np.uint32), shape)


def _by_class(block: np.ndarray, codes: np.ndarray, shape: tuple[int, int, int]) -> ClassMoments:
    starts, members = group_by(codes, shape[0])
    return _listed(block, starts, members, shape)


def _weighted(
    block: np.ndarray, codes: np.ndarray, weights: np.ndarray, shape: tuple[int, int, int]
) -> ClassMoments:
    totals = np.bincount(codes, weights, shape[0])
    means, scatters = np.zeros(shape[::2]), np.zeros(shape)
    starts, members = group_by(codes, shape[0])
    for code in np.flatnonzero(totals):
        own = members[starts[code] : starts[code + 1]]
        origin = block[own[weights[own].argmax()]].astype(np.float64)  # exact for a constant column
        deviations = block[own] - origin
        gap = weights[own] @ deviations / totals[code]
        scaled = (deviations - gap) * np.sqrt(weights[own])[:, None]
        means[code] = origin + gap
        scatters[code] = np.vecdot(scaled.T, scaled.T) if shape[1] == 1 else scaled.T @ scaled
    return ClassMoments(totals, means, scatters)


def _listed(
    block: np.ndarray, starts: np.ndarray, members: np.ndarray, shape: tuple[int, int, int]
) -> ClassMoments:
    n_classes, height, n_columns = shape
    means, sums, scatters = np.zeros((n_classes, n_columns)), np.empty(n_columns), np.zeros(shape)
    if height == 1 or n_columns > MOST_NARROW_COLUMNS:
        strip, tiles = (
            np.empty((_STRIP_ROWS if height == 1 else _BLAS_STRIP_ROWS, n_columns)),
            np.empty((0, 0)),
        )
    else:
        strip, tiles = padded(_STRIP_ROWS, n_columns), padded(n_columns, n_columns)
    _add_classes(block, starts, members, strip, tiles, sums, means, scatters)
    if height > 1:
        mirror(scatters)
    return ClassMoments(np.diff(starts).astype(int), means, scatters)


@kernel
def _add_classes(
    block: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    strip: np.ndarray,
    tiles: np.ndarray,
    sums: np.ndarray,
    means: np.ndarray,
    scatters: np.ndarray,
) -> None:
    height = _STRIP_ROWS if len(tiles) else len(strip)
    for code in range(len(means)):
        own, mean, scatter = members[starts[code] : starts[code + 1]], means[code], scatters[code]
        if len(own) == 0:
            continue
        _find_origin(block, own[:height], mean, strip, sums)
        for first in range(0, len(own), height):
            picked = own[first : first + height]
            _centre(block, picked, mean, strip, sums)
            if len(tiles):
                for row in own[first + height : first + 2 * height]:
                    prefetch_row(block, row)
                add_narrow_products(strip, len(picked), len(mean), tiles)
            elif len(scatter) == 1:
                _add_squares(strip, len(picked), scatter)
            else:
                add_products(strip[: len(picked)], scatter)
        _move_to_mean(len(own), sums, tiles, mean, scatter)


@inner_kernel
def _find_origin(
    block: np.ndarray, picked: np.ndarray, origin: np.ndarray, strip: np.ndarray, sums: np.ndarray
) -> None:
    """Take the mean by way of the first row, so that a constant column's scatter is exactly 0."""
    for column in range(len(origin)):
        origin[column], sums[column] = block[picked[0], column], 0
    _centre(block, picked, origin, strip, sums)
    for column in range(len(origin)):
        origin[column], sums[column] = origin[column] + sums[column] / len(picked), 0


@inner_kernel
def _centre(
    block: np.ndarray, picked: np.ndarray, origin: np.ndarray, strip: np.ndarray, sums: np.ndarray
) -> None:
    for slot in range(len(picked)):
        row = picked[slot]
        for column in range(len(origin)):
            strip[slot, column] = deviation = block[row, column] - origin[column]
            sums[column] += deviation


@inner_kernel
def _add_squares(strip: np.ndarray, n_rows: int, sums: np.ndarray) -> None:
    for row in range(n_rows):
        for column in range(sums.shape[1]):
            sums[0, column] += strip[row, column] * strip[row, column]


@inner_kernel
def _move_to_mean(
    n_rows: int, sums: np.ndarray, tiles: np.ndarray, origin: np.ndarray, scatter: np.ndarray
) -> None:
    """Turn an origin into the mean, and products about it into the scatter. Empty the tiles."""
    for a in range(len(origin)):
        gap = sums[a] / n_rows
        origin[a] += gap
        if len(scatter) == 1:
            scatter[0, a] -= gap * sums[a]
            continue
        for b in range(a, len(origin)):
            scatter[a, b] -= gap * sums[b]
        for b in range(a, len(origin) if len(tiles) else 0):
            scatter[a, b], tiles[a, b] = scatter[a, b] + tiles[a, b], 0


def _merged(left: ClassMoments, right: ClassMoments) -> ClassMoments:
    counts = left.counts + right.counts
    shares, gaps = (right.counts / np.where(counts, counts, 1))[:, None], right.means - left.means
    weighted = gaps * np.sqrt(left.counts[:, None] * shares)
    is_diagonal = left.scatters.shape[1] == 1
    scatters = weighted[:, None] * (weighted[:, None] if is_diagonal else weighted[..., None])
    scatters += left.scatters  # in place, as wide rows make them large
    scatters += right.scatters
    return ClassMoments(counts, left.means + shares * gaps, scatters)
