"""The scores of listed (row, class) pairs, and their gradient.

The rows that are paired with class c are `members[starts[c]:starts[c + 1]]`.
"""

import numpy as np

from distml.kernels.jit import kernel, vector_kernel

# Listed rows are gathered this many at a time, which keeps them in the nearest caches.
_BATCH_ROWS = 128


@vector_kernel
def listed_scores(
    vectors: np.ndarray, starts: np.ndarray, members: np.ndarray, matrices: np.ndarray
) -> np.ndarray:
    """Score listed pairs, in the shape (n_pairs, n_components)."""
    p = vectors.shape[1]
    scores = np.empty((len(members), matrices.shape[1]), vectors.dtype)
    batch = np.empty((_BATCH_ROWS, p), vectors.dtype)
    mapped = np.empty_like(batch)
    for label in range(len(matrices)):
        for first in range(starts[label], starts[label + 1], _BATCH_ROWS):
            count = min(_BATCH_ROWS, starts[label + 1] - first)
            for slot in range(count):
                row = members[first + slot]
                for a in range(p):
                    batch[slot, a] = vectors[row, a]
            for component in range(matrices.shape[1]):
                np.dot(batch[:count], matrices[label, component], mapped[:count])
                for slot in range(count):
                    score = vectors.dtype.type(0)
                    for a in range(p):
                        score += batch[slot, a] * mapped[slot, a]
                    scores[first + slot, component] = score
    return scores


@kernel
def soft_minima(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `-log sum exp(-scores)` of each pair, and each score's share of that sum."""
    softened, shares = np.empty(len(scores), scores.dtype), np.empty_like(scores)
    for pair in range(len(scores)):
        least, total = scores[pair, 0], 0.0
        for component in range(1, scores.shape[1]):
            least = min(least, scores[pair, component])
        for component in range(scores.shape[1]):
            lag = scores[pair, component] - least
            shares[pair, component] = np.exp(-lag) if lag else 1.0
            total += shares[pair, component]
        for component in range(scores.shape[1]):
            shares[pair, component] /= total
        softened[pair] = least - np.log(total) if total > 1 else least
    return softened, shares


@vector_kernel
def add_scatter(
    vectors: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add `weight * v v'` of listed pairs to `sums`, which is float64 and shaped like the matrices.

    This is the gradient of the weighted sum of `listed_scores`. Zero weights cost nothing.
    """
    p = vectors.shape[1]
    batch = np.empty((_BATCH_ROWS, p), vectors.dtype)
    weighted = np.empty_like(batch)
    product = np.empty((p, p), vectors.dtype)
    for label, component in np.ndindex(sums.shape[:2]):
        count, total = 0, sums[label, component]
        for pair in range(starts[label], starts[label + 1]):
            row, weight = members[pair], weights[pair, component]
            if weight != 0:
                for a in range(p):
                    batch[count, a] = vectors[row, a]
                    weighted[count, a] = weight * vectors[row, a]
                count += 1
            if count == _BATCH_ROWS or (count and pair + 1 == starts[label + 1]):
                np.dot(weighted[:count].T, batch[:count], product)
                for a in range(p):
                    for b in range(p):
                        total[a, b] += product[a, b]
                count = 0
