"""The passive-aggressive update of OASIS, on plain arrays.

For a query p, a relevant row p+ and an irrelevant row p-, with `V = p (p+ - p-)'`:
`loss = max(0, margin - p' W (p+ - p-))` and `W += min(C, loss / |V|^2) V`.
"""

import numpy as np

from distml.kernels.jit import kernel, vector_kernel
from distml.kernels.rowwise import prefetch_row

_BATCH = 96
_LOOKAHEAD = 4


@kernel
def learn(
    start: np.ndarray, rows: np.ndarray, triplets: np.ndarray, C: float, margin: float
) -> tuple[np.ndarray, float]:
    """Apply the triplets' updates in order, and return W and the sum of their losses.

    W is written once a batch, by a GEMM. Within a batch, an update's effect on the later scores
    is a product of two dot products, so the result is that of one triplet at a time.
    """
    identity, total = np.eye(len(start)), 0.0
    change = (start - identity).astype(rows.dtype)  # float32 would lose small steps next to a 1
    for first in range(0, len(triplets), _BATCH):
        queries, gaps = _gathered(rows, triplets[first : first + _BATCH])
        images = queries @ change
        n_updates = 0
        for triplet in range(len(queries)):
            score = _dot(queries, triplet, gaps, triplet) + _dot(images, triplet, gaps, triplet)
            for earlier in range(n_updates):
                score += _dot(queries, earlier, queries, triplet) * _dot(
                    gaps, earlier, gaps, triplet
                )
            if score >= margin:
                continue
            total += margin - score
            size = np.float64(_dot(queries, triplet, queries, triplet))
            size *= _dot(gaps, triplet, gaps, triplet)
            if size > 0:  # updates move to the front, already scaled
                step = min(C, (margin - score) / size)
                for column in range(rows.shape[1]):
                    queries[n_updates, column] = step * queries[triplet, column]
                    gaps[n_updates, column] = gaps[triplet, column]
                n_updates += 1
        if n_updates:
            change += queries[:n_updates].T @ gaps[:n_updates]
    return identity + change, total


@kernel
def _gathered(rows: np.ndarray, triplets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    queries = np.empty((len(triplets), rows.shape[1]), rows.dtype)
    gaps = np.empty_like(queries)
    for index in range(len(triplets)):
        for row in triplets[min(index + _LOOKAHEAD, len(triplets) - 1)]:
            prefetch_row(rows, row)
        query, relevant, irrelevant = triplets[index]
        for column in range(rows.shape[1]):
            queries[index, column] = rows[query, column]
            gaps[index, column] = rows[relevant, column] - rows[irrelevant, column]
    return queries, gaps


@vector_kernel
def _dot(left: np.ndarray, a: int, right: np.ndarray, b: int) -> float:
    total = left.dtype.type(0)
    for column in range(left.shape[1]):
        total += left[a, column] * right[b, column]
    return total
