"""The search for the few (row, rival class) pairs that are inside the margin, or close to it."""

from typing import NamedTuple

import numpy as np

from distml.core.grouping import group_by
from distml.kernels.jit import kernel
from distml.kernels.lanes import below, lane_count, load
from distml.kernels.simd import lowest_bit
from distml.learners.gaussian.scores.all_pairs import TILE_ROWS, Tiling, score_tile

_ONE = np.uint64(1)


class Batch(NamedTuple):
    """Some rows, few enough to stay in the cache, and the weight of each one's loss."""

    vectors: np.ndarray
    codes: np.ndarray
    components: np.ndarray
    weights: np.ndarray


class NearPairs(NamedTuple):
    """A listing of (row, class) pairs. A row with rivals is also paired with its own class.

    `own` holds, for each pair, the position of that pair with its row's own class.
    """

    starts: np.ndarray
    members: np.ndarray
    own: np.ndarray


@kernel
def near_pairs(
    batch: Batch, tiling: Tiling, n_classes: int, n_components: int, reach: float
) -> tuple[NearPairs, np.ndarray]:
    """List at least the pairs whose violation is above `-reach`, with their scores."""
    vectors, codes, components, _ = batch
    packed, columns, tile = tiling
    limits = np.empty((1, TILE_ROWS), vectors.dtype)
    near = np.empty(n_classes, np.uint64)
    found = np.empty((len(vectors) * n_classes, 2), np.uint32)
    scores = np.empty((len(found), n_components), vectors.dtype)
    count = 0
    for first in range(0, len(vectors), TILE_ROWS):
        rows = slice(first, first + TILE_ROWS)
        score_tile(vectors[rows], packed, columns, tile)
        _set_limits(tile, codes[rows], components[rows], n_components, reach, limits)
        _mark_near(tile, limits, n_components, near)
        _mark_own(codes[rows], near)
        for label in range(n_classes):
            bits = near[label]
            while bits:
                slot = lowest_bit(np.int64(bits))
                bits &= bits - _ONE
                found[count, 0], found[count, 1] = first + slot, label
                for k in range(n_components):
                    scores[count, k] = tile[label * n_components + k, slot]
                count += 1
    return _sorted_by_class(found[:count], scores[:count], codes, n_classes)


@kernel
def _set_limits(
    tile: np.ndarray,
    codes: np.ndarray,
    components: np.ndarray,
    n_components: int,
    reach: float,
    limits: np.ndarray,
) -> None:
    """Set the score below which a component may make its class near a row.

    A soft minimum is within `log(n_components)` of the least score.
    """
    limits[:] = -np.inf
    slack = 1 + reach + np.log(n_components)
    for slot in range(len(codes)):
        limits[0, slot] = tile[codes[slot] * n_components + components[slot], slot] + slack


@kernel
def _mark_near(tile: np.ndarray, limits: np.ndarray, n_components: int, near: np.ndarray) -> None:
    """Set bit i of `near[c]` if a component of class c scores row i below its limit."""
    for label in range(len(near)):
        bits = np.uint64(0)
        for matrix in range(label * n_components, (label + 1) * n_components):
            for lane in range(0, TILE_ROWS, lane_count(tile)):
                bits |= below(load(tile, matrix, lane), load(limits, 0, lane)) << np.uint64(lane)
        near[label] = bits


@kernel
def _mark_own(codes: np.ndarray, near: np.ndarray) -> None:
    """Make a row's own class near it if, and only if, a rival is."""
    for slot in range(len(codes)):
        near[codes[slot]] &= ~(_ONE << np.uint64(slot))
    has_rival = np.uint64(0)
    for bits in near:
        has_rival |= bits
    for slot in range(len(codes)):
        near[codes[slot]] |= has_rival & (_ONE << np.uint64(slot))


@kernel
def _sorted_by_class(
    found: np.ndarray, scores: np.ndarray, codes: np.ndarray, n_classes: int
) -> tuple[NearPairs, np.ndarray]:
    """Turn (row, class) pairs into a listing."""
    starts, order = group_by(found[:, 1], n_classes)
    sorted_scores = np.empty_like(scores)
    members, own_pairs = np.empty(len(found), np.uint32), np.empty(len(codes), np.uint32)
    for pair, index in enumerate(order):
        members[pair] = row = found[index, 0]
        for k in range(scores.shape[1]):
            sorted_scores[pair, k] = scores[index, k]
        if codes[row] == found[index, 1]:
            own_pairs[row] = pair
    return NearPairs(starts, members, own_pairs[members]), sorted_scores
