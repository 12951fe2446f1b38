"""The kernel among one pool of rows, of which as much is kept as is worth keeping and fits."""

import math

import numpy as np

from distml.jit import kernel
from distml.svm.smo import MOST_ROWS
from distml.tiles.dense import Points, Terms, add_rows, kernel_among, kernel_between, kernel_sums

# With fewer columns, computing a kernel value again is as quick as storing and fetching it.
_FEWEST_COLUMNS_KEPT = 48


# Storing a value takes as long as computing it for this many columns.
_COLUMNS_PER_STORE = 100

# A machine usually computes about this many rows of the kernel, counting repeats.
_TYPICAL_ROWS_USED = 5000

# The share of the room that is set aside for a working set's own kernel.
_WORKING_SHARE = 1 / 8


def is_worth_filling(shape: tuple[int, ...], n_machines: int, n_bytes: int) -> bool:
    """Tell whether some machines on the same rows are quicker with the whole kernel at hand."""
    n_rows, n_columns = shape
    fits = 4 * n_rows * (n_rows + n_columns) <= (1 - _WORKING_SHARE) * n_bytes
    filling = n_rows * (n_columns + _COLUMNS_PER_STORE)
    return fits and filling <= n_machines * _TYPICAL_ROWS_USED * n_columns


class Gram:
    """Computes the kernel's rows as they are needed, or if `filled` all at once, in `n_bytes`."""

    def __init__(self, points: Points, n_bytes: int, filled: bool = False) -> None:
        self.points, (n_points, n_columns) = points, points.coordinates.shape
        n_values = n_bytes / points.dtype.itemsize
        self.most_working = max(8, min(MOST_ROWS, math.isqrt(int(_WORKING_SHARE * n_values))))
        room = min(n_points, int((1 - _WORKING_SHARE) * n_values) // n_points)
        self.is_filled = filled and room == n_points
        if self.is_filled:
            self._kept, self._slots, self._n_kept = kernel_among(points), np.arange(room), room
        else:
            shape = (room if n_columns >= _FEWEST_COLUMNS_KEPT else 0, n_points)
            self._kept, self._n_kept = np.empty(shape, points.dtype), 0
            self._slots = np.full(n_points, -1)

    def among(self, rows: np.ndarray) -> np.ndarray:
        """Return `K[rows][:, rows]`, for increasing rows."""
        if self.is_filled and len(rows) == len(self._slots):
            return self._kept
        slots = self._slots[rows]
        is_new = slots < 0
        if 2 * np.count_nonzero(is_new) > len(rows):
            return kernel_among(self.points.take(rows))
        block = np.empty((len(rows), len(rows)), self.points.dtype)
        _copy_kept(self._kept, slots, rows, block)
        if is_new.any():
            block[is_new] = kernel_between(self.points.take(rows[is_new]), self.points.take(rows))
            np.fill_diagonal(block, 1)
        return block

    def times(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return `weights @ K[rows]`."""
        self._keep(rows[self._slots[rows] < 0][: len(self._kept) - self._n_kept])
        slots, sums = self._slots[rows], np.zeros((1, len(self._slots)))
        is_kept = slots >= 0
        if not is_kept.all():
            terms = Terms.of(weights[None, ~is_kept])
            sums = kernel_sums(self.points.take(rows[~is_kept]), terms, self.points)
        add_rows(sums, 0, self._kept, slots[is_kept], np.zeros_like(rows), weights[is_kept])
        return sums[0]

    def _keep(self, rows: np.ndarray) -> None:
        if len(rows):
            first, self._n_kept = self._n_kept, self._n_kept + len(rows)
            kernel_between(self.points.take(rows), self.points, self._kept[first : self._n_kept])
            self._slots[rows] = np.arange(first, self._n_kept)


@kernel
def _copy_kept(kept: np.ndarray, slots: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for row, slot in enumerate(slots):
        if slot >= 0:
            source, target = kept[slot], out[row]
            for index in range(len(columns)):
                target[index] = source[np.uintp(columns[index])]  # unsigned: no test for wrapping
