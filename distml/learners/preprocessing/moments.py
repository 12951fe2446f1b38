"""Means and scatter in one pass, of all the rows or of each class.

Rows join the running sums a strip at a time (Chan, Golub and LeVeque), in float64 and measured
from the running mean, so a large offset costs no precision.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from distml.core.grouping import group_by
from distml.data.passes import total
from distml.data.rows import Rows
from distml.kernels.jit import kernel
from distml.kernels.symmetric import add_products, mirror
from distml.runtime.graph import Call, Part, Stream
from distml.runtime.partitions import TASK_FLOPS, Span, task_spans

# A strip stays in the cache, unless BLAS needs more rows than that to reach its speed.
_STRIP_VALUES, _FEWEST_ROWS_FOR_BLAS = 2**14, 256

# In operations of BLAS: centring one value, and the least work that repays one value of a result.
_FLOPS_PER_VALUE, _FLOPS_PER_RESULT = 100, 12_000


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
    flops = n_columns * (shape[1] + _FLOPS_PER_VALUE)
    tasks = task_spans(rows.shape, flops / max(1, size * _FLOPS_PER_RESULT / TASK_FLOPS))

    def block(span: Span) -> list[Part]:
        return [rows.span(*span), None if codes is None else codes[slice(*span)]]

    parts = [Call(_task_moments, Stream(map(block, spans)), shape) for spans in tasks]
    counts, means, scatters = total(parts, _merged, term_bytes=8 * size)
    return ClassMoments(counts, means, scatters[:, 0] if diagonal else scatters)


def varies(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Tell for each column whether it varies by more than the rounding of its values."""
    return np.sqrt(variance) > 4 * np.finfo(np.float64).eps * np.abs(mean)


def _task_moments(blocks: Iterable[list[np.ndarray]], shape: tuple[int, int, int]) -> ClassMoments:
    n_classes, height, n_columns = shape
    sums = ClassMoments(np.zeros(n_classes, int), np.zeros((n_classes, n_columns)), np.zeros(shape))
    strip_rows = max(_STRIP_VALUES // n_columns, 8 if height == 1 else _FEWEST_ROWS_FOR_BLAS)
    for block, codes in blocks:
        if codes is None:
            listing = np.array([0, len(block)]), np.arange(len(block), dtype=np.uint32)
        else:
            listing = group_by(codes, n_classes)
        _add_block(block, *listing, np.empty((min(strip_rows, len(block)), n_columns)), *sums)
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
