"""The score `v'Av` of every row under every matrix."""

from typing import NamedTuple

import numpy as np

from distml.kernels.jit import kernel
from distml.kernels.lanes import lane_count, load, multiply_add, spread, store
from distml.kernels.simd import zeros_on_cache_lines

TILE_ROWS = 64

# Matrices that are scored together, sharing each load of the rows.
_BUNDLE = 3

# Vectors longer than this are better scored by BLAS, with this many of their columns at a time.
_PANEL_COLUMNS = 128


class Scorer:
    """Scores vectors of the matrices' type, in the shape (n_rows, n_classes, n_components)."""

    def __init__(self, matrices: np.ndarray) -> None:
        self._matrices = matrices
        self._tiling = tiling(matrices) if matrices.shape[-1] <= _PANEL_COLUMNS else None

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        scores = np.empty((len(vectors), *self._matrices.shape[:2]), vectors.dtype)
        if self._tiling:
            _score_by_tiles(vectors, *self._tiling, scores.reshape(len(vectors), -1))
        else:
            for index in np.ndindex(scores.shape[1:]):
                scores[:, *index] = _score_by_panels(vectors, self._matrices[index])
        return scores


def _score_by_panels(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Count the blocks below the diagonal twice, and so skip those above it."""
    scores = np.zeros(len(vectors), vectors.dtype)
    for start in range(0, len(matrix), _PANEL_COLUMNS):
        panel, below = slice(start, start + _PANEL_COLUMNS), slice(start + _PANEL_COLUMNS, None)
        own = vectors[:, panel]
        scores += np.vecdot(own @ matrix[panel, panel], own)
        scores += 2 * np.vecdot(vectors[:, below] @ matrix[below, panel], own)
    return scores


class Tiling(NamedTuple):
    """The matrices as `score_tile` reads them, and room for a tile's columns and its scores."""

    packed: np.ndarray
    columns: np.ndarray
    tile: np.ndarray


def tiling(matrices: np.ndarray) -> Tiling:
    """Prepare to score tiles of rows, one after another."""
    size = matrices.shape[-1]
    stack = matrices.reshape(-1, size, size)
    packed = np.zeros((-(-len(stack) // _BUNDLE), size * (size + 1) // 2, _BUNDLE), stack.dtype)
    _pack(stack, packed)
    lines = zeros_on_cache_lines((size + _BUNDLE * len(packed), TILE_ROWS), stack.dtype)
    return Tiling(packed, lines[:size], lines[size:])


@kernel
def _pack(stack: np.ndarray, packed: np.ndarray) -> None:
    """Lay out the coefficients of `v_a v_b`, for a <= b."""
    for index, matrix in enumerate(stack):
        terms, term = packed[index // _BUNDLE, :, index % _BUNDLE], 0
        for a in range(len(matrix)):
            for b in range(a, len(matrix)):
                terms[term] = matrix[a, b] if a == b else 2 * matrix[a, b]
                term += 1


@kernel
def _score_by_tiles(
    vectors: np.ndarray,
    packed: np.ndarray,
    columns: np.ndarray,
    tile: np.ndarray,
    scores: np.ndarray,
) -> None:
    for first in range(0, len(vectors), TILE_ROWS):
        score_tile(vectors[first : first + TILE_ROWS], packed, columns, tile)
        for row in range(min(TILE_ROWS, len(vectors) - first)):
            for matrix in range(scores.shape[1]):
                scores[first + row, matrix] = tile[matrix, row]


@kernel
def score_tile(
    vectors: np.ndarray, packed: np.ndarray, columns: np.ndarray, tile: np.ndarray
) -> None:
    """Set `tile[matrix, row]` for up to `TILE_ROWS` rows, as `sum_a v_a sum_{b >= a} w_ab v_b`.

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
