"""The Gaussian kernel `exp(-|A a - A b|^2)` between all pairs of two sets of rows, tile by tile.

A row x becomes the point `z = sqrt(2) A (x - origin)`, so that the exponent is
`z . z' - |z|^2 / 2 - |z'|^2 / 2`: one GEMM, and one pass over its result.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from distml.kernels.jit import vector_kernel

# A linear map of rows: a number, one factor a column, or a matrix of shape (k, n_columns).
Metric = float | np.ndarray

# A tile aims for the cache, but GEMM needs a larger one to reach its speed on wide rows.
_SMALLEST_SIDE, _LARGEST_SIDE = 384, 1024

_ORIGIN_SAMPLE, _SPREAD_SAMPLE = 31, 2048

# A call reads all the points, which only hundreds of queries repay, and should take a millisecond.
_FEWEST_QUERIES, _LEAF_PAIRS = 256, 2**20

_TAYLOR = tuple(1 / math.factorial(power) for power in range(13))


class Points(NamedTuple):
    """The points z, of shape (n, k), and each one's `|z|^2 / 2`."""

    coordinates: np.ndarray
    norms: np.ndarray

    @classmethod
    def at(cls, embedded: np.ndarray) -> "Points":
        """Make the points of rows `A (x - origin)`, in their precision."""
        return cls(2**0.5 * embedded, np.einsum("ij,ij->i", embedded, embedded))

    @property
    def dtype(self) -> np.dtype:
        return self.coordinates.dtype

    def take(self, index: slice | np.ndarray) -> "Points":
        return Points(self.coordinates[index], self.norms[index])

    def astype(self, dtype: DTypeLike) -> "Points":
        return Points(*(values.astype(dtype, copy=False) for values in self))

    def float32_error(self) -> float:
        """Estimate the share by which float32 could miss a kernel value of one of these points."""
        return float(np.finfo(np.float32).eps) * (1 + float(self.norms.max()))

    def rounded(self, tolerance: float) -> "Points":
        """Return the points in float32, if kernel values then err by less than `tolerance`."""
        return self.astype(np.float32) if self.float32_error() < tolerance else self


class KernelMap(NamedTuple):
    """Turns rows into points. An origin among the rows keeps an offset from costing precision."""

    origin: np.ndarray
    metric: Metric

    def place(self, rows: np.ndarray, dtype: DTypeLike = np.float64) -> Points:
        """Return the rows' points, which are worked out in float64 and then rounded."""
        if np.ndim(self.metric) == 2:
            with np.errstate(over="ignore"):  # an infinitely far point has a kernel of zero
                return Points.at(embed(rows - self.origin, self.metric)).astype(dtype)
        factors = np.full(rows.shape[1], 2**0.5 * self.metric)
        points = Points(np.empty(rows.shape, dtype), np.empty(len(rows), dtype))
        _shift_and_scale(rows, self.origin, factors, *points)
        return points


class Terms(NamedTuple):
    """A sparse matrix of weights: `weights[t]` is that of `points[t]` in output `outputs[t]`."""

    points: np.ndarray
    outputs: np.ndarray
    weights: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, weights: np.ndarray) -> "Terms":
        """List, point by point, what is not zero in shape (n_outputs, n_points)."""
        points, outputs = np.divmod(np.flatnonzero((weights != 0).T), len(weights))
        return cls(points, outputs, weights[outputs, points], weights.shape)

    def take(self, points: slice) -> "Terms":
        """Return the terms of some consecutive points, which are then numbered from 0."""
        own = slice(*self.points.searchsorted([points.start, points.stop]))
        shape = self.shape[0], points.stop - points.start
        return Terms(self.points[own] - points.start, self.outputs[own], self.weights[own], shape)


def embed(rows: np.ndarray, metric: Metric) -> np.ndarray:
    """Map rows to where the metric is Euclidean."""
    return rows @ np.transpose(metric) if np.ndim(metric) == 2 else rows * metric


def as_matrix(metric: np.ndarray) -> np.ndarray:
    """Spell out a map that may be one factor a column."""
    return metric if metric.ndim == 2 else np.diag(metric)


def central_point(points: np.ndarray) -> np.ndarray:
    """Return a float64 origin in the midst of the points, which a stray one cannot move."""
    sample = np.sort(points[:: 1 + len(points) // _ORIGIN_SAMPLE], axis=0)
    return sample[len(sample) // 2].astype(np.float64)


def typical_squared_distance(rows: np.ndarray, metric: Metric = 1.0) -> float:
    """Return the mean squared distance between rows, but for any that lie far off, or else 1."""
    points = embed(rows[:: 1 + len(rows) // _SPREAD_SAMPLE] - central_point(rows), metric)
    spreads = np.vecdot(points, points)
    is_near = spreads <= 100 * (np.quantile(spreads, 0.95) or spreads.max())
    return 2 * float(points[is_near].var(axis=0).sum()) or 1.0


def gaussian_kernel(queries: np.ndarray, rows: np.ndarray, metric: Metric = 1.0) -> np.ndarray:
    """Return the float64 kernel between rows, of shape (len(queries), len(rows))."""
    kernel_map = KernelMap(central_point(rows), metric)
    return kernel_between(kernel_map.place(queries), kernel_map.place(rows))


def kernel_between(left: Points, right: Points, out: np.ndarray | None = None) -> np.ndarray:
    """Return the kernel with a row for each left point, in the points' precision."""
    products = np.matmul(left.coordinates, right.coordinates.T, out=out)
    _products_to_kernel(products, left.norms, right.norms)
    return products


def kernel_sums(points: Points, queries: Points, terms: Terms | np.ndarray) -> np.ndarray:
    """Return `weights @ kernel(points, queries)`, of shape (n_outputs, n_queries).

    Sparse weights are given as terms, and summed in float64. Dense ones are given as a matrix.
    """
    (n_points, n_columns), n_queries = points.coordinates.shape, len(queries.norms)
    side = min(max(_SMALLEST_SIDE, 2 * n_columns), _LARGEST_SIDE)
    height = min(n_points, side**2 // min(side, n_queries))
    width = min(n_queries, side**2 // height)
    sums = np.zeros((terms.shape[0], n_queries))
    buffer = np.empty(height * width, points.dtype)
    for rows in strips(n_points, height):
        left = points.take(rows)
        own = terms.take(rows) if isinstance(terms, Terms) else terms[:, rows].astype(points.dtype)
        for columns in strips(n_queries, width):
            tile = buffer[: len(left.norms) * (columns.stop - columns.start)]
            tile = kernel_between(left, queries.take(columns), tile.reshape(len(left.norms), -1))
            if isinstance(own, Terms):
                add_rows(sums, columns.start, tile, own.points, own.outputs, own.weights)
            else:
                sums[:, columns] += own @ tile
    return sums


def queries_per_call(n_points: int) -> int:
    """Return the fewest queries that repay a call which compares them with so many points."""
    return max(_FEWEST_QUERIES, _LEAF_PAIRS // n_points)


def strips(length: int, size: int) -> Iterator[slice]:
    """Cut a range into slices of at most `size`."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


@vector_kernel
def add_rows(
    sums: np.ndarray,
    first: int,
    tile: np.ndarray,
    rows: np.ndarray,
    outputs: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Add each `weights[t] tile[rows[t]]` to `sums[outputs[t], first:]`."""
    for term in range(len(rows)):
        target, values, weight = sums[outputs[term], first:], tile[rows[term]], weights[term]
        for column in range(len(values)):
            target[column] += weight * values[column]


@vector_kernel
def decay(exponent: float) -> float:
    """Return `exp(exponent)`, at most 1, as `2^n exp(r)`: unlike libm's, this uses vector lanes.

    It stops at the square of the rounding error, since underflow is ten times slower.
    """
    if isinstance(exponent, np.float32):
        n, series = _split_exponential(exponent, np.float32, -32, 7)
        return series * np.int32((n + 127) << 23).view(np.float32)
    n, series = _split_exponential(exponent, np.float64, -72, 12)
    return series * np.int64((n + 1023) << 52).view(np.float64)


@vector_kernel
def _split_exponential(
    exponent: float, real: type, lowest: int, degree: int
) -> tuple[np.int32, float]:
    exponent = min(exponent, real(0)) if exponent > real(lowest) else real(lowest)
    n = np.int32(exponent * real(1 / np.log(2)) - real(0.5))
    r, series = exponent - real(n) * real(np.log(2)), real(_TAYLOR[degree])
    for power in range(degree - 1, -1, -1):
        series = series * r + real(_TAYLOR[power])
    return n, series


@vector_kernel
def _products_to_kernel(tile: np.ndarray, row_norms: np.ndarray, column_norms: np.ndarray) -> None:
    for row in range(len(tile)):
        values, norm = tile[row], row_norms[row]
        for column in range(len(values)):
            values[column] = decay(values[column] - norm - column_norms[column])


@vector_kernel
def _shift_and_scale(
    rows: np.ndarray, origin: np.ndarray, factors: np.ndarray, out: np.ndarray, norms: np.ndarray
) -> None:
    for row in range(len(rows)):
        total = 0.0
        for column in range(len(origin)):
            out[row, column] = value = (rows[row, column] - origin[column]) * factors[column]
            total += value * value
        norms[row] = total / 2
