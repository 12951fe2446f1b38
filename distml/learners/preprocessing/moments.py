"""Means and scatter in one pass, of all the rows or of each class.

Rows join the running sums a strip at a time (Chan, Golub and LeVeque), in float64 and measured
from the running mean, so a large offset costs no precision.
"""

from typing import NamedTuple

import numpy as np

from distml.core.grouping import group_by
from distml.data.rows import Rows
from distml.data.table import Table
from distml.kernels.jit import kernel
from distml.kernels.symmetric import add_products, mirror

# A strip stays in the cache, unless BLAS needs more rows than that to reach its speed.
_STRIP_VALUES, _FEWEST_ROWS_FOR_BLAS = 2**14, 256

# Centring a value takes as long as its products with this many columns.
_CENTRING_COLUMNS = 100
_LEAF_VALUES, _ROWS_PER_CLASS = 2**18, 2500


class Moments(NamedTuple):
    """`scatter` sums the products of deviations from the mean: a matrix, or just its diagonal."""

    n_rows: int
    mean: np.ndarray
    scatter: np.ndarray


class ClassMoments(NamedTuple):
    """The same for each class, along a first axis."""

    counts: np.ndarray
    means: np.ndarray
    scatters: np.ndarray


def moments(rows: Rows, *, diagonal: bool = False) -> Moments:
    """Return the moments of the columns."""
    counts, means, scatters = class_moments(rows, None, diagonal=diagonal)
    return Moments(int(counts[0]), means[0], scatters[0])


def class_moments(rows: Rows, codes: np.ndarray | None, *, diagonal: bool = False) -> ClassMoments:
    """Return the moments of each class. Without codes, the rows are one class."""
    n_classes, n_columns = 1 if codes is None else int(codes.max()) + 1, rows.shape[1]
    shape = (n_classes, 1 if diagonal else n_columns, n_columns)
    size = n_classes * shape[1] * n_columns
    # A leaf's own moments must be small beside the work on its rows, and the leaf fit in memory.
    repaying = _ROWS_PER_CLASS * n_classes * shape[1] // (shape[1] + _CENTRING_COLUMNS)
    leaf_rows = max(_LEAF_VALUES, min(repaying * n_columns, max(2**22, 2 * size))) // n_columns
    table, function = (Table(rows), _moments) if codes is None else (Table(rows, codes), _by_class)
    counts, means, scatters = table.reduce(function, shape, leaf_rows=leaf_rows, combine=_merged)
    return ClassMoments(counts, means, scatters[:, 0] if diagonal else scatters)


def _moments(block: np.ndarray, shape: tuple[int, int, int]) -> ClassMoments:
    return _listed(block, np.array([0, len(block)]), np.arange(len(block), dtype=np.uint32), shape)


def _by_class(block: np.ndarray, codes: np.ndarray, shape: tuple[int, int, int]) -> ClassMoments:
    return _listed(block, *group_by(codes, shape[0]), shape)


def _listed(
    block: np.ndarray, starts: np.ndarray, members: np.ndarray, shape: tuple[int, int, int]
) -> ClassMoments:
    n_classes, height, n_columns = shape
    sums = ClassMoments(np.zeros(n_classes, int), np.zeros((n_classes, n_columns)), np.zeros(shape))
    strip_rows = max(_STRIP_VALUES // n_columns, 8 if height == 1 else _FEWEST_ROWS_FOR_BLAS)
    _add_block(block, starts, members, np.empty((min(strip_rows, len(block)), n_columns)), *sums)
    if height > 1:
        mirror(sums.scatters)
    return sums


@kernel
def _add_block(
    block: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    buffer: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    scatters: np.ndarray,
) -> None:
    for code in range(len(counts)):
        for first in range(starts[code], starts[code + 1], len(buffer)):
            picked = members[first : min(first + len(buffer), starts[code + 1])]
            strip = buffer[: len(picked)]
            _centre(block, picked, counts[code], means[code], strip)
            counts[code] += len(picked)
            if scatters.shape[1] == 1:
                _add_squares(strip, scatters[code, 0])
            else:
                add_products(strip, scatters[code])


@kernel
def _centre(
    block: np.ndarray, picked: np.ndarray, n_before: int, mean: np.ndarray, strip: np.ndarray
) -> None:
    """Move `mean` to take in some rows, and fill `strip` so that `strip' strip` is the new scatter.

    That is their own scatter plus a term for the gap between the two means, which comes from
    stopping short of their own mean.
    """
    gap, n_after = np.zeros(len(mean)), n_before + len(picked)
    if n_before == 0:  # so that the scatter of a constant column is exactly zero
        for column in range(len(mean)):
            mean[column] = block[picked[0], column]
    for slot, row in enumerate(picked):
        for column in range(len(mean)):
            strip[slot, column] = deviation = block[row, column] - mean[column]
            gap[column] += deviation
    for column in range(len(mean)):
        mean[column] += gap[column] / n_after
        gap[column] *= (1 - np.sqrt(n_before / n_after)) / len(picked)
    for slot in range(len(picked)):
        for column in range(len(mean)):
            strip[slot, column] -= gap[column]


@kernel
def _add_squares(strip: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(strip)):
        for column in range(len(sums)):
            sums[column] += strip[row, column] * strip[row, column]


def _merged(left: ClassMoments, right: ClassMoments) -> ClassMoments:
    counts = left.counts + right.counts
    shares, gaps = (right.counts / np.maximum(counts, 1))[:, None], right.means - left.means
    weighted = gaps * np.sqrt(left.counts[:, None] * shares)
    is_diagonal = left.scatters.shape[1] == 1
    scatters = weighted[:, None] * (weighted[:, None] if is_diagonal else weighted[..., None])
    scatters += left.scatters  # in place, as wide rows make them large
    scatters += right.scatters
    return ClassMoments(counts, left.means + shares * gaps, scatters)
