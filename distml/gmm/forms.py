"""Block maths of quadratic forms: the scores `v'Av` of eq. 11, and their gradients.

`vectors` has shape (n_rows, p), and `forms` holds symmetric matrices in the shape
(n_classes, n_components, p, p). A *listing* names some (row, class) pairs, class by class: the
rows of class c are `members[starts[c]:starts[c + 1]]`.
"""

import numpy as np

from distml.gmm.lanes import lane_count, load, multiply_add, spread, store
from distml.jit import kernel, vector_kernel

TILE_ROWS = 64

# Forms that are scored together, sharing each load of the rows.
_BUNDLE = 3

# Listed rows are gathered this many at a time, which keeps them in the nearest caches.
_BATCH_ROWS = 128

_CACHE_LINE_BYTES = 64


def by_class(codes: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the listing, as `starts` and `members`, that pairs each row with its own class."""
    members = np.argsort(codes.astype(np.min_scalar_type(n_classes)), kind="stable")
    starts = np.append(0, np.bincount(codes, minlength=n_classes).cumsum())
    return starts, members.astype(np.uint32)


def soft_minimum(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `-log sum exp(-scores)` over the last axis, and each score's share of that sum."""
    if scores.shape[-1] == 1:
        return scores[..., 0], np.ones_like(scores)
    # NumPy reduces a short last axis slowly, so the components are moved to the front.
    shares = np.moveaxis(scores, -1, 0).copy()
    least = shares.min(axis=0)
    np.exp(np.subtract(least, shares, out=shares), out=shares)
    total = shares.sum(axis=0)
    return least - np.log(total), np.ascontiguousarray(np.moveaxis(shares / total, 0, -1))


def pack(forms: np.ndarray) -> np.ndarray:
    """Lay out the coefficients of `v_a v_b`, for a <= b, in the order that `score_tile` reads."""
    first, second = np.triu_indices(forms.shape[-1])
    terms = forms[..., first, second].reshape(-1, len(first))
    terms[:, first != second] *= 2
    padded = np.pad(terms, ((0, -len(terms) % _BUNDLE), (0, 0)))
    return np.ascontiguousarray(padded.reshape(-1, _BUNDLE, len(first)).mT)


class Scorer:
    """Scores every row under every form, in the shape (n_rows, n_classes, n_components)."""

    def __init__(self, forms: np.ndarray) -> None:
        self._packed, self._shape = pack(forms), forms.shape[:2]

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        scores = np.empty((len(vectors), *self._shape), vectors.dtype)
        _fill_scores(vectors, self._packed, scores.reshape(len(vectors), -1))
        return scores


@kernel
def _fill_scores(vectors: np.ndarray, packed: np.ndarray, scores: np.ndarray) -> None:
    columns, tile = tile_buffers(vectors, packed)
    for first in range(0, len(vectors), TILE_ROWS):
        score_tile(vectors[first : first + TILE_ROWS], packed, columns, tile)
        for row in range(min(TILE_ROWS, len(vectors) - first)):
            for form in range(scores.shape[1]):
                scores[first + row, form] = tile[form, row]


@kernel
def tile_buffers(vectors: np.ndarray, packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make room for a tile's columns and scores, starting on a cache line."""
    p = vectors.shape[1]
    size = (p + _BUNDLE * len(packed)) * TILE_ROWS
    memory = np.zeros(size + _CACHE_LINE_BYTES, vectors.dtype)
    skip = -np.intp(memory.ctypes.data) % _CACHE_LINE_BYTES // memory.itemsize
    lines = memory[skip : skip + size].reshape(-1, TILE_ROWS)
    return lines[:p], lines[p:]


@kernel
def score_tile(
    vectors: np.ndarray, packed: np.ndarray, columns: np.ndarray, tile: np.ndarray
) -> None:
    """Set `tile[form, row]` for up to `TILE_ROWS` rows, as `sum_a v_a sum_{b >= a} w_ab v_b`.

    Rows lie along the lanes. A GEMM would need the products `v_a v_b` written out and copied.
    """
    p = vectors.shape[1]
    for row in range(len(vectors)):
        for a in range(p):
            columns[a, row] = vectors[row, a]
    zero = spread(columns.dtype.type(0))
    for bundle in range(len(packed)):
        for lane in range(0, TILE_ROWS, lane_count(columns)):
            score0 = score1 = score2 = zero
            term = np.uintp(0)
            for a in range(p):
                sum0 = sum1 = sum2 = zero
                for b in range(a, p):
                    column = load(columns, b, lane)
                    sum0 = multiply_add(spread(packed[bundle, term, 0]), column, sum0)
                    sum1 = multiply_add(spread(packed[bundle, term, 1]), column, sum1)
                    sum2 = multiply_add(spread(packed[bundle, term, 2]), column, sum2)
                    term += np.uintp(1)
                column = load(columns, a, lane)
                score0 = multiply_add(sum0, column, score0)
                score1 = multiply_add(sum1, column, score1)
                score2 = multiply_add(sum2, column, score2)
            store(tile, _BUNDLE * bundle, lane, score0)
            store(tile, _BUNDLE * bundle + 1, lane, score1)
            store(tile, _BUNDLE * bundle + 2, lane, score2)


@vector_kernel
def listed_scores(
    vectors: np.ndarray, starts: np.ndarray, members: np.ndarray, forms: np.ndarray
) -> np.ndarray:
    """Score listed pairs, in the shape (n_pairs, n_components)."""
    p = vectors.shape[1]
    scores = np.empty((len(members), forms.shape[1]), vectors.dtype)
    batch = np.empty((_BATCH_ROWS, p), vectors.dtype)
    mapped = np.empty_like(batch)
    for label in range(len(forms)):
        for first in range(starts[label], starts[label + 1], _BATCH_ROWS):
            count = min(_BATCH_ROWS, starts[label + 1] - first)
            for slot in range(count):
                row = members[first + slot]
                for a in range(p):
                    batch[slot, a] = vectors[row, a]
            for component in range(forms.shape[1]):
                np.dot(batch[:count], forms[label, component], mapped[:count])
                for slot in range(count):
                    score = vectors.dtype.type(0)
                    for a in range(p):
                        score += batch[slot, a] * mapped[slot, a]
                    scores[first + slot, component] = score
    return scores


@vector_kernel
def add_scatter(
    vectors: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add `weight * v v'` of listed pairs to `sums`, which is float64 and shaped like the forms.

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
