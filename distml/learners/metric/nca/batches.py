"""Rows in fixed batches that vote only among themselves, so that a pass is linear in the rows."""

import numpy as np

from distml.core.sampling import Random, turns
from distml.data.rows import Rows
from distml.data.table import Table
from distml.learners.metric.softmax.strips import Loss, Voters, gradient, slopes

# So many classmates stay together, or all of a smaller class.
_RUN_ROWS = 4


def batch_order(codes: np.ndarray, random: Random) -> np.ndarray:
    """Shuffle the rows in short runs of classmates. Rows that have none come last."""
    counts = np.bincount(codes)
    n_runs = np.maximum(counts // _RUN_ROWS, 1)
    runs = (np.cumsum(n_runs) - n_runs)[codes] + turns(codes, random) % n_runs[codes]
    places = random.permutation(n_runs.sum()) + n_runs.sum() * np.repeat(counts == 1, n_runs)
    return np.argsort(places[runs], kind="stable")


class InBatches:
    """A loss and its gradient in batches of one size, which may leave out the last few rows."""

    def __init__(
        self,
        rows: np.ndarray,
        codes: np.ndarray,
        n_batches: int,
        loss: Loss,
        temperature: float | None,
    ) -> None:
        shape = n_batches, len(rows) // n_batches
        rows, codes = rows[: np.prod(shape)].reshape(*shape, -1), codes[: np.prod(shape)]
        self._table = Table(Rows.from_array(rows), codes.reshape(shape))
        self._arguments = loss, temperature

    def __call__(self, components: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = self._table.reduce(_batch_slopes, components, *self._arguments, leaf_rows=1)
        return float(loss), slope


def _batch_slopes(
    batches: np.ndarray,
    codes: np.ndarray,
    components: np.ndarray,
    loss: Loss,
    temperature: float | None,
) -> tuple[float, np.ndarray]:
    total, slope, origin = 0.0, np.zeros(components.shape), np.zeros(components.shape[1])
    numbers = np.arange(batches.shape[1], dtype=np.int32)
    for rows, own in zip(batches, codes, strict=True):
        voters = Voters.under(components, rows, origin, own, numbers, temperature)
        value, *sums = slopes(rows, own, numbers, numbers, voters, loss)
        total, slope = total + value, slope + gradient(voters, *sums)
    return total, slope
