"""The squared hinge of one block of rows. All the machines share each strip of kernel values."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distml.kernels.dense import KernelMap, Metric, Points, central_point, kernel_between, strips
from distml.kernels.jit import vector_kernel

# Kernel values may err by this share, which is far less than the basis itself does.
_TOLERANCE = 1e-4

_STRIP_ROWS = 128

EVERY_BATCH = -1


class Basis(NamedTuple):
    """The landmarks' points, in float32 if that is precise enough."""

    kernel_map: KernelMap
    points: Points

    @classmethod
    def of(cls, landmarks: np.ndarray, metric: Metric) -> "Basis":
        kernel_map = KernelMap(central_point(landmarks), metric)
        return cls(kernel_map, kernel_map.place(landmarks).rounded(_TOLERANCE))

    def kernel(self, rows: np.ndarray) -> np.ndarray:
        """Return shape (n_rows, n_landmarks)."""
        return kernel_between(self.kernel_map.place(rows, self.points.dtype), self.points)

    def tiles(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield the same by strips of rows, each in the same buffer."""
        queries = self.kernel_map.place(rows, self.points.dtype)
        buffer = np.empty((_STRIP_ROWS, len(self.points.norms)), self.points.dtype)
        for strip in strips(len(rows), _STRIP_ROWS):
            tile = buffer[: strip.stop - strip.start]
            yield strip, kernel_between(queries.take(strip), self.points, tile)


def loss_and_gradient(
    block: np.ndarray,
    codes: np.ndarray,
    costs: np.ndarray,
    batches: np.ndarray,
    batch: int,
    basis: Basis,
    bounds: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each machine's `sum_i C_i hinge_i^2 / 2` over one batch's rows, and its gradient.

    `weights` and the gradient have a row for each machine, which ends with the intercept.
    C_i is the bound of the row's class times its entry of `costs`.
    """
    chosen = np.flatnonzero((batches == batch) | (batches == EVERY_BATCH))
    losses, gradient, codes = np.zeros(len(weights)), np.zeros_like(weights), codes[chosen]
    for strip, tile in basis.tiles(block[chosen]):
        outputs = tile @ weights[:, :-1].T + weights[:, -1]
        _add_violators(outputs, tile, codes[strip], costs[chosen[strip]], bounds, losses, gradient)
    return losses, gradient


@vector_kernel
def _add_violators(
    outputs: np.ndarray,
    tile: np.ndarray,
    codes: np.ndarray,
    costs: np.ndarray,
    bounds: np.ndarray,
    losses: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """A row is inside the margin of only a few machines, so this is quicker than a GEMM."""
    for machine in range(len(gradient)):
        slopes = gradient[machine]
        for row in range(len(tile)):
            bound = bounds[machine, codes[row]] * costs[row]
            hinge = 1 - (outputs[row, machine] if bound > 0 else -outputs[row, machine])
            if hinge > 0:
                losses[machine] += abs(bound) * hinge * hinge / 2
                values, slope = tile[row], tile.dtype.type(-bound * hinge)
                for column in range(len(values)):
                    slopes[column] += slope * values[column]
                slopes[-1] += slope
