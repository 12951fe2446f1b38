"""Every squared distance between some queries and some points, a strip of queries at a time.

The norms ride along as two more columns, so one GEMM gives a whole tile of `-|q - p|^2`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distml.jit import vector_kernel

# A linear map of rows: a number, one factor a column, or a matrix of shape (k, n_columns).
Metric = float | np.ndarray

# A tile aims for the cache, but GEMM needs some rows to reach its speed.
_CACHED_VALUES, _MOST_VALUES = 2**18, 2**22
_FEWEST_ROWS, _AMPLE_ROWS = 64, 256

_ORIGIN_SAMPLE = 31

# An exponential and the passes around it take as long as this many operations in BLAS.
_FLOPS_PER_EXPONENTIAL = 100


class Packed(NamedTuple):
    """Points as rows `[2 z, -|z|^2, -1]`, where `z = embed(point - origin, metric)`."""

    factors: np.ndarray
    origin: np.ndarray
    metric: Metric


def embed(rows: np.ndarray, metric: Metric) -> np.ndarray:
    """Map rows to where the metric is Euclidean."""
    return rows @ np.transpose(metric) if np.ndim(metric) == 2 else rows * metric


def central_point(points: np.ndarray) -> np.ndarray:
    """Return a float64 origin in the midst of the points, which a stray one cannot move."""
    sample = np.sort(points[:: 1 + len(points) // _ORIGIN_SAMPLE], axis=0)
    return sample[len(sample) // 2].astype(np.float64)


def pack(points: np.ndarray, metric: Metric = 1.0, tolerance: float = 0.0) -> Packed:
    """Prepare points: in float32, if that rounds their squared distances by under `tolerance`."""
    origin = central_point(points)
    embedded = embed(points - origin, metric)
    norms = np.einsum("ij,ij->i", embedded, embedded)
    rounding = np.finfo(np.float32).eps * (1 + norms.max())
    dtype = np.float32 if rounding < tolerance else np.float64
    factors = np.empty((len(points), embedded.shape[1] + 2), dtype)
    factors[:, :-2], factors[:, -2], factors[:, -1] = 2 * embedded, -norms, -1
    return Packed(factors, origin, metric)


def distance_tiles(queries: np.ndarray, points: Packed) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield strips of queries and their negated squared distances, each in the same buffer."""
    n_points, width = points.factors.shape
    wanted = max(_CACHED_VALUES // n_points, _FEWEST_ROWS, min(2 * width, _AMPLE_ROWS))
    height = max(1, min(wanted, _MOST_VALUES // n_points, len(queries)))
    buffer = np.empty((height, n_points), points.factors.dtype)
    group_rows = height * max(1, _CACHED_VALUES // (height * max(width, queries.shape[1])))
    for first in range(0, len(queries), group_rows):
        factors = _query_factors(queries[first : first + group_rows], points)
        for start in range(0, len(factors), height):
            strip = factors[start : start + height]
            tile = np.matmul(strip, points.factors.T, out=buffer[: len(strip)])
            yield slice(first + start, first + start + len(strip)), tile


def _query_factors(queries: np.ndarray, points: Packed) -> np.ndarray:
    """Return rows `[z, 1, |z|^2]`."""
    embedded = embed(queries - points.origin, points.metric)
    factors = np.ones((len(queries), points.factors.shape[1]), points.factors.dtype)
    factors[:, :-2], factors[:, -1] = embedded, np.einsum("ij,ij->i", embedded, embedded)
    return factors


def exponentiate(tile: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """Turn negated squared distances into Gaussian weights, by default in place.

    Weights stop at the square of the rounding error, since underflow is ten times slower.
    """
    if tile.dtype == np.float64:
        return np.exp(tile.clip(-72, 0, out=tile), out=tile if out is None else out)
    _exponentiate_float32(tile.reshape(-1))
    return tile if out is None else np.positive(tile, out=out)


@vector_kernel
def _exponentiate_float32(values: np.ndarray) -> None:
    """As `2^n exp(r)` with a Taylor series for small r: a third of the time of clip and exp."""
    single = np.float32
    for index in range(len(values)):
        value = min(max(values[index], single(-32)), single(0))
        n = np.int32(value * single(1 / np.log(2)) - single(0.5))
        r = value - single(n) * single(np.log(2))
        series = single(1 / 5040)
        for factorial in (720, 120, 24, 6, 2, 1, 1):
            series = series * r + single(1 / factorial)
        values[index] = series * np.int32((n + 127) << 23).view(np.float32)


def gaussian_kernel(
    queries: np.ndarray, points: np.ndarray, metric: Metric = 1.0, tolerance: float = 0.0
) -> np.ndarray:
    """Return `exp(-|A q - A p|^2)` for every pair, as float64 that is good to `tolerance`."""
    kernel = np.empty((len(queries), len(points)))
    for strip, tile in distance_tiles(queries, pack(points, metric, tolerance)):
        exponentiate(tile, out=kernel[strip])
    return kernel


def kernel_flops(n_points: int, n_columns: int) -> float:
    """Estimate the work of one query's Gaussian weights."""
    return n_points * (2.0 * n_columns + _FLOPS_PER_EXPONENTIAL)
