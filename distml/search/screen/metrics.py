"""The distances that decide every result, and how each becomes Euclidean for the screen.

Searches rank rows by a *squared distance*. For cosine it is that between the rows scaled to length
1, or `2 - 2 cos`, and for the inner product it is minus the product.
"""

import numpy as np

from distml.kernels.jit import inner_kernel
from distml.kernels.rowwise import row_products, squared_distance

METRICS = ("euclidean", "cosine", "inner_product")
EUCLIDEAN, COSINE, INNER_PRODUCT = range(len(METRICS))


@inner_kernel
def measure(metric: int, queries: np.ndarray, query: int, rows: np.ndarray, row: int) -> float:
    """Return a pair's squared distance. A zero row has cosine 0 with every row."""
    if metric == EUCLIDEAN:
        return squared_distance(queries, query, rows, row)
    own, product, other = row_products(queries, query, rows, row)
    if metric == INNER_PRODUCT:
        return 0.0 - product
    if product == 0 or own == 0 or other == 0:
        return 2.0
    # In this form the cosine of equal rows is exactly 1.
    cosine = product / own * (np.sqrt(own) / np.sqrt(other))
    return min(max(2 - 2 * cosine, 0.0), 4.0)


def lengths(rows: np.ndarray) -> np.ndarray:
    """Return the rows' Euclidean lengths, in float64."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))


def on_sphere(rows: np.ndarray, longest: float | None = None, *, are_queries: bool) -> np.ndarray:
    """Divide rows by the `longest` length, or each by its own, and add a column to reach length 1.

    Queries have 0 in that column, so the nearest row is the one with the largest product.
    """
    points = np.zeros((len(rows), rows.shape[1] + 1))
    points[:, :-1] = rows
    sizes = np.sqrt(np.vecdot(points, points))
    divisors = np.where(sizes > 0, sizes, 1) if are_queries or longest is None else longest
    points *= np.reshape(1 / divisors, (-1, 1))
    if not are_queries:
        points[:, -1] = np.sqrt(np.maximum(1 - (sizes / divisors) ** 2, 0))
    return points
