"""Means and scatter in one pass, merged so that a large offset costs no precision."""

from typing import NamedTuple

import numpy as np

from distml.engine.passes import sum_over
from distml.engine.rows import Rows


class Moments(NamedTuple):
    """`scatter` sums the products of deviations from the mean: a matrix, or just its diagonal."""

    n_rows: int
    mean: np.ndarray
    scatter: np.ndarray


def moments(rows: Rows, *, diagonal: bool = False) -> Moments:
    """Return the float64 moments of the columns."""
    size = 0 if diagonal else rows.shape[1] ** 2
    return sum_over(
        rows,
        block_moments,
        diagonal,
        flops_per_row=2 * size,
        combine=merge_moments,
        term_bytes=8 * size,
    )


def block_moments(block: np.ndarray, diagonal: bool = False) -> Moments:
    # Measuring from the first row makes the scatter of a constant column exactly zero.
    origin = block[0].astype(np.float64)
    deviations = block - origin
    offset = deviations.mean(axis=0)
    deviations -= offset
    scatter = (
        np.einsum("ij,ij->j", deviations, deviations) if diagonal else deviations.T @ deviations
    )
    return Moments(len(block), origin + offset, scatter)


def merge_moments(left: Moments, right: Moments) -> Moments:
    n_rows = left.n_rows + right.n_rows
    gap = right.mean - left.mean
    scatter = gap**2 if left.scatter.ndim == 1 else np.outer(gap, gap)
    scatter *= left.n_rows * right.n_rows / n_rows  # in place, as wide rows make it large
    scatter += left.scatter
    scatter += right.scatter
    return Moments(n_rows, left.mean + gap * (right.n_rows / n_rows), scatter)
