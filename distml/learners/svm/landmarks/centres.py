"""Landmarks as k-means centres within each class, which do as well as twice as many random rows."""

import numpy as np
from scipy.sparse import csr_array

from distml.core.sampling import Random, turns
from distml.data.rows import Rows
from distml.kernels.dense import KernelMap, Metric, central_point, strips
from distml.runtime.jobs import side_by_side

_ROWS_PER_CENTRE, _LLOYD_STEPS, _STRIP_ROWS = 16, 4, 512


def landmarks_of(
    rows: Rows, codes: np.ndarray, order: np.ndarray, metric: Metric, count: int, random: Random
) -> np.ndarray:
    """Return `count` landmarks, or all the rows if they are no more. Draws follow `order`.

    A class's share goes by the root of its size, so that a rare one is not left without any.
    """
    if len(rows) <= count:
        return rows.take(order)
    codes = codes[order]
    ranks = turns(codes, random).astype(np.float32) + 0.5
    ranks /= np.sqrt(np.bincount(codes), dtype=np.float32)[codes]
    size = min(len(rows), _ROWS_PER_CENTRE * count)
    picked = np.argpartition(ranks, size - 1)[:size]
    picked = picked[np.lexsort((picked, ranks[picked]))]
    sample, labels = rows.take(order[picked]), codes[picked]
    quotas = zip(*np.unique(labels[:count], return_counts=True), strict=True)
    jobs = [(sample[labels == label], quota, metric) for label, quota in quotas]
    return np.concatenate(side_by_side(_k_means, jobs))


def _k_means(rows: np.ndarray, count: int, metric: Metric) -> np.ndarray:
    """Take a few of Lloyd's steps from the first rows, with distances under the metric."""
    kernel_map, centres = KernelMap(central_point(rows), metric), rows[:count].copy()
    points = kernel_map.place(rows).rounded(1e-3)
    for _ in range(_LLOYD_STEPS):
        placed = kernel_map.place(centres, points.dtype)
        nearest = np.concatenate(
            [
                (points.coordinates[strip] @ placed.coordinates.T - placed.norms).argmax(axis=1)
                for strip in strips(len(rows), _STRIP_ROWS)
            ]
        )
        sizes = np.bincount(nearest, minlength=count)
        shares = csr_array(
            (1 / sizes[nearest], (nearest, np.arange(len(rows)))), (count, len(rows))
        )
        centres[sizes > 0] = (shares @ rows)[sizes > 0]
    return centres
