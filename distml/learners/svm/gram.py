"""The kernel among one pool of rows, of which as much is kept as is worth keeping and fits."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from distml.kernels.dense import (
    Points,
    Terms,
    add_rows,
    kernel_between,
    kernel_sums,
    strips,
)
from distml.kernels.jit import kernel
from distml.learners.svm.smo import MOST_ROWS
from distml.runtime.buffers import new_buffer, release
from distml.runtime.jobs import in_place, on_threads

# With fewer columns, computing kernel values again is as quick as keeping a row and fetching it,
# as mirroring them, or as picking them out of kept rows.
_FEWEST_COLUMNS_KEPT, _FEWEST_COLUMNS_MIRRORED, _FEWEST_COLUMNS_PICKED = 64, 128, 256

# Storing a value takes as long as computing it for this many columns.
_COLUMNS_PER_STORE = 100

# A machine usually computes about this many rows of the kernel, counting repeats.
_TYPICAL_ROWS_USED = 5000

# The least that repays a job on another thread: in products, and in the columns of its result.
_JOB_PRODUCTS, _JOB_POINTS = 2**27, 1024

# A strip suits GEMM and the cache. A mirrored kernel's strips are cut into even tiles.
_STRIP_ROWS, _TILE_COLUMNS = 384, 1536

# The share of the room that is set aside for a working set's own kernel.
_WORKING_SHARE = 1 / 8


def is_worth_filling(shape: tuple[int, ...], n_machines: int, n_bytes: int) -> bool:
    """Tell whether some machines on the same rows are quicker with the whole kernel at hand."""
    n_rows, n_columns = shape
    fits = 4 * n_rows * (n_rows + n_columns) <= (1 - _WORKING_SHARE) * n_bytes
    filling = n_rows * (n_columns + _COLUMNS_PER_STORE)
    return fits and filling <= n_machines * _TYPICAL_ROWS_USED * n_columns


class Gram:
    """Computes rows of the kernel K as they are needed, and keeps up to `n_bytes` of them."""

    def __init__(self, points: Points, n_bytes: int) -> None:
        self.points, (n_points, n_columns) = points, points.coordinates.shape
        self._n_bytes, n_values = n_bytes, n_bytes / points.dtype.itemsize
        self.most_working = max(8, min(MOST_ROWS, math.isqrt(int(_WORKING_SHARE * n_values))))
        room = min(n_points, int((1 - _WORKING_SHARE) * n_values) // n_points)
        self._can_fill, self.is_filled = room == n_points <= MOST_ROWS, False
        shape = (room if n_columns >= _FEWEST_COLUMNS_KEPT else 0, n_points)
        self._kept, self._n_kept = new_buffer(shape, points.dtype), 0
        self._slots, self._block = np.full(n_points, -1), np.empty(0, points.dtype)

    def fill(self) -> bool:
        """Keep the whole kernel if it fits, and tell whether it does."""
        if self._can_fill and not self.is_filled:
            del self._kept  # before its successor is made
            self._n_kept = len(self._slots)
            self._kept = new_buffer((self._n_kept, self._n_kept), self.points.dtype)
            _kernel_among(self.points, self._kept)
            self._slots, self.is_filled = np.arange(self._n_kept), True
        return self.is_filled

    def for_another_machine(self) -> "Gram":
        """Return a kernel that shares only a filled matrix, as kept rows would change its bits."""
        if not self.is_filled:
            return Gram(self.points, self._n_bytes)
        other = copy.copy(self)
        other._block = np.empty(0, self.points.dtype)
        return other

    def among(self, rows: np.ndarray) -> np.ndarray:
        """Return `K[rows][:, rows]`, for increasing rows, in a buffer that the next call reuses."""
        release(self._kept)
        if self.is_filled and len(rows) == self._n_kept:
            return self._kept
        slots, n_columns = self._slots[rows], self.points.coordinates.shape[1]
        if len(self._block) < len(rows) ** 2:
            self._block = new_buffer((len(rows) ** 2,), self.points.dtype)
        block, is_new = self._block[: len(rows) ** 2].reshape(len(rows), -1), slots < 0
        if n_columns < _FEWEST_COLUMNS_PICKED or 2 * np.count_nonzero(is_new) > len(rows):
            return _kernel_among(self.points.take(rows), block)
        _copy_kept(self._kept, slots, rows, block)
        if is_new.any():
            new, working = self.points.take(rows[is_new]), self.points.take(rows)
            block[is_new] = _shared_out(kernel_between, new, working)
            np.fill_diagonal(block, 1)
        return block

    def times(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return `weights @ K[rows]`."""
        self._keep(rows[self._slots[rows] < 0][: len(self._kept) - self._n_kept])
        release(self._block)
        slots, sums = self._slots[rows], np.zeros((1, len(self._slots)))
        is_kept = slots >= 0
        if not is_kept.all():
            terms = Terms.of(weights[None, ~is_kept])
            sums = _shared_out(kernel_sums, self.points.take(rows[~is_kept]), self.points, terms)
        slots, weights = slots[is_kept], weights[is_kept]
        for strip in strips(len(slots), _STRIP_ROWS):
            add_rows(sums, 0, self._kept, slots[strip], np.zeros_like(slots), weights[strip])
            release(self._kept)
        return sums[0]

    def _keep(self, rows: np.ndarray) -> None:
        self._slots[rows] = self._n_kept + np.arange(len(rows))
        first, self._n_kept = self._n_kept, self._n_kept + len(rows)
        if len(rows):
            _write_kernel(self.points.take(rows), self.points, self._kept, first)


def _kernel_among(points: Points, matrix: np.ndarray) -> np.ndarray:
    """Fill a matrix: if the rows are many and wide, by working out a triangle and mirroring it."""
    if len(matrix) <= _STRIP_ROWS or points.coordinates.shape[1] < _FEWEST_COLUMNS_MIRRORED:
        _write_kernel(points, points, matrix)
    else:
        sides = list(strips(len(matrix), _STRIP_ROWS))
        jobs = [(rows, part) for rows in sides for part in strips(rows.stop, _TILE_COLUMNS)]
        _run(partial(_write_mirrored, points, matrix), jobs, len(matrix) * points.coordinates.size)
    np.fill_diagonal(matrix, 1)
    release(matrix)
    return matrix


def _write_mirrored(points: Points, matrix: np.ndarray, rows: slice, columns: slice) -> None:
    matrix[rows, columns] = tile = kernel_between(points.take(rows), points.take(columns))
    for part in strips(min(rows.start, columns.stop) - columns.start, _STRIP_ROWS):
        matrix[columns][part, rows] = tile[:, part].T
    release(matrix)


def _write_kernel(left: Points, right: Points, buffer: np.ndarray, first: int = 0) -> None:
    """Work out the kernel in place, by strips of the buffer's rows from `first`."""

    def write(rows: slice) -> None:
        kernel_between(left.take(rows), right, buffer[first:][rows])
        release(buffer)

    n_rows, (n_points, n_columns) = len(left.norms), right.coordinates.shape
    n_products = n_rows * n_points * (n_columns + _COLUMNS_PER_STORE)
    height = n_rows if n_products < 2 * _JOB_PRODUCTS else min(_STRIP_ROWS // 2, (n_rows + 1) // 2)
    _run(write, [(rows,) for rows in strips(n_rows, height)], n_products)


def _run(function: Callable, jobs: list[Any], n_products: int) -> None:
    """Run jobs side by side, if the work repays it."""
    if n_products >= 2 * _JOB_PRODUCTS:
        in_place(function, jobs, n_products)
        return
    for job in jobs:
        function(*job)


def _shared_out(function: Callable, left: Points, right: Points, *more: Any) -> np.ndarray:
    """Apply a function that gives a column for each right point, in jobs if the work repays it.

    They run side by side only where the solver itself is no task.
    """
    size, n_points = left.coordinates.size, len(right.norms)
    n_pairs = min(n_points // _JOB_POINTS, n_points * size // _JOB_PRODUCTS) // 2
    if not n_pairs:
        return function(left, right, *more)
    parts = strips(n_points, math.ceil(n_points / (2 * n_pairs)))
    jobs = [(left, right.take(part), *more) for part in parts]
    return np.hstack(on_threads(function, jobs, n_points * size))


@kernel
def _copy_kept(kept: np.ndarray, slots: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for row, slot in enumerate(slots):
        if slot >= 0:
            source, target = kept[slot], out[row]
            for index in range(len(columns)):
                target[index] = source[np.uintp(columns[index])]  # unsigned: no test for wrapping
