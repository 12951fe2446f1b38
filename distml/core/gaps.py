"""Gaps in the tail of a column: what tells a wild value from the end of a heavy tail.

Distances from the column's median are counted in bins of half an octave, from the greatest
distance down. The last bin holds the values at the median.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from distml.kernels.jit import finite_kernel, kernel

N_BINS = 256
_BIN_RATIO = 2**0.5

# A gap spans at least the first of these ratios. No real tail explains one of the second.
LEAST_RATIO, CERTAIN_RATIO = 10, 1000

# More of the rows than this are a population of their own.
MOST_WILD_SHARE = 0.1

# Under a power tail of index 1 / xi, the log of the ratio across a gap with j values beyond it is
# exponential with mean xi / j (Renyi). This many means are passed in one column in a thousand.
_SURPRISE = 7
_FEWEST_TAIL_VALUES, _TAIL_VALUES = 10, 20


class Gap(NamedTuple):
    """No value lies between these distances from the median, and `n_beyond` lie further out.

    Between the gap and the median lie `n_within` values, in `n_levels` bins.
    """

    inner: float
    outer: float
    n_beyond: int
    n_within: int
    n_levels: int

    @property
    def limit(self) -> float:
        """A distance inside the gap, whatever the values' places in their bins."""
        return float(np.sqrt(self.inner * self.outer)) or self.outer / 2


@finite_kernel
def _widen(block: np.ndarray, least: np.ndarray, greatest: np.ndarray) -> None:
    for row in range(len(block)):
        for column in range(len(least)):
            least[column] = min(least[column], block[row, column])
            greatest[column] = max(greatest[column], block[row, column])


def column_ranges(block: np.ndarray) -> np.ndarray:
    """Return minus the least and the greatest value of each column, as two rows."""
    least, greatest = block[0].copy(), block[0].copy()
    _widen(block, least, greatest)
    return np.stack((-least, greatest))


@kernel
def distance_counts(
    block: np.ndarray, columns: np.ndarray, medians: np.ndarray, extents: np.ndarray
) -> np.ndarray:
    """Count the values of some columns in each bin. `extents` are their greatest distances."""
    counts = np.zeros((len(columns), N_BINS), np.int32)
    for row in range(len(block)):
        for slot, column in enumerate(columns):
            share = abs(block[row, column] - medians[slot]) / extents[slot]
            # The exponent of a square counts half octaves, and is far cheaper than a logarithm.
            exponent = int(np.float64(share * share).view(np.int64)) >> 52
            counts[slot, min(max(1022 - exponent, 0), N_BINS - 1)] += 1
    return counts


def tail_gaps(counts: np.ndarray, extent: float) -> Iterator[Gap]:
    """Yield, from the outside in, the gaps that the values within them give no hint of."""
    n_rows, n_beyond = int(counts.sum()), 0
    for outer, inner in pairwise(np.flatnonzero(counts).tolist()):
        if (n_beyond := n_beyond + int(counts[outer])) > max(MOST_WILD_SHARE * n_rows, 1):
            return
        ratio = np.inf if inner == N_BINS - 1 else _BIN_RATIO ** (inner - outer)
        within = counts[inner:-1]
        if ratio >= LEAST_RATIO and (
            ratio >= CERTAIN_RATIO
            or within.sum() < _FEWEST_TAIL_VALUES
            or n_beyond * np.log(ratio) > _SURPRISE * _tail_weight(within, n_rows)
        ):
            distance, n_levels = extent / _BIN_RATIO**outer, int(np.count_nonzero(within))
            yield Gap(distance / ratio, distance, n_beyond, int(within.sum()), n_levels)


def _tail_weight(counts: np.ndarray, n_rows: int) -> float:
    """Return Hill's estimate of xi: the mean log of the greatest distances, over their least."""
    most = min(_TAIL_VALUES, n_rows // 4)
    bins = np.repeat(np.arange(len(counts)), np.minimum(counts, most))[:most]
    return float((bins[-1] - bins.mean()) * np.log(_BIN_RATIO))
