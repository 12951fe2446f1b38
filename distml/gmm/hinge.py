"""Block maths of the large-margin constraints: which ones are near, their loss and its gradient.

The *excess* of a row over a rival class is `1 + own score - rival's score`, and eq. 9 sums its
positive part. The own score is that of the row's frozen component. The rival's is the soft
minimum over its components.
"""

from typing import NamedTuple

import numpy as np

from distml.gmm.forms import TILE_ROWS, pack, score_tile, soft_minimum, tile_buffers
from distml.gmm.lanes import below, lane_count, load, lowest_bit
from distml.jit import kernel

_ONE = np.uint64(1)


class Piece(NamedTuple):
    """Some rows, few enough to stay in the cache, and the weight of each one's loss."""

    vectors: np.ndarray
    codes: np.ndarray
    components: np.ndarray
    weights: np.ndarray


class Pairs(NamedTuple):
    """A listing of (row, class) pairs. A row with rivals is also paired with its own class.

    `own` holds, for each pair, the position of that pair with its row's own class.
    """

    starts: np.ndarray
    members: np.ndarray
    own: np.ndarray


@kernel
def near_pairs(
    piece: Piece, packed: np.ndarray, n_classes: int, n_components: int, reach: float
) -> tuple[Pairs, np.ndarray]:
    """Score every row and class. List at least the pairs of excess above `-reach`, with scores."""
    vectors, codes, components, _ = piece
    columns, tile = tile_buffers(vectors, packed)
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
                slot = np.intp(lowest_bit(bits))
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
        for form in range(label * n_components, (label + 1) * n_components):
            for lane in range(0, TILE_ROWS, lane_count(tile)):
                bits |= below(load(tile, form, lane), load(limits, 0, lane)) << np.uint64(lane)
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
) -> tuple[Pairs, np.ndarray]:
    """Turn (row, class) pairs into a listing, by a counting sort."""
    starts = np.zeros(n_classes + 1, np.int64)
    for label in found[:, 1]:
        starts[label + 1] += 1
    starts = starts.cumsum()
    ends, sorted_scores = starts.copy(), np.empty_like(scores)
    members, own_pairs = np.empty(len(found), np.uint32), np.empty(len(codes), np.uint32)
    for index in range(len(found)):
        row, label = found[index, 0], found[index, 1]
        pair = ends[label]
        ends[label] += 1
        members[pair] = row
        for k in range(scores.shape[1]):
            sorted_scores[pair, k] = scores[index, k]
        if codes[row] == label:
            own_pairs[row] = pair
    return Pairs(starts, members, own_pairs[members]), sorted_scores


def summed_hinges(
    piece: Piece, pairs: Pairs, scores: np.ndarray, smoothing: float
) -> tuple[float, float, np.ndarray]:
    """Return the exact loss of listed pairs, the smoothed loss, and its slopes by their scores."""
    class_scores, slopes = soft_minimum(scores)
    exact, smoothed = _summed_hinges(piece, pairs, scores, class_scores, slopes, smoothing)
    return exact, smoothed, slopes


@kernel
def _summed_hinges(
    piece: Piece,
    pairs: Pairs,
    scores: np.ndarray,
    class_scores: np.ndarray,
    slopes: np.ndarray,
    smoothing: float,
) -> tuple[float, float]:
    """Return both losses, and turn `slopes` from the components' shares into the derivatives."""
    exact, smoothed, pulls = 0.0, 0.0, np.zeros(len(scores))
    for pair in range(len(scores)):
        row, own = pairs.members[pair], pairs.own[pair]
        excess = 1.0 + scores[own, piece.components[row]] - class_scores[pair]
        loss, slope = smooth_hinge(excess, smoothing)
        weight = piece.weights[row] * (pair != own)
        exact += weight * max(excess, 0.0)
        smoothed += weight * loss
        pulls[own] += weight * slope
        for k in range(scores.shape[1]):
            slopes[pair, k] *= -weight * slope
    for pair in range(len(scores)):
        slopes[pair, piece.components[pairs.members[pair]]] += pulls[pair]
    return exact, smoothed


@kernel
def smooth_hinge(excess: float, smoothing: float) -> tuple[float, float]:
    """Return `max(excess, 0)` and its slope, with the corner rounded over a width `smoothing`."""
    if smoothing == 0:
        return max(excess, 0.0), 1.0 * (excess > 0)
    slope = min(max(excess / smoothing + 0.5, 0.0), 1.0)
    return slope * (excess + smoothing / 2 * (1 - slope)), slope


def hinge_curvatures(
    piece: Piece, pairs: Pairs, scores: np.ndarray, smoothing: float
) -> np.ndarray:
    """Return the second derivatives of the smoothed hinges by each score of the listed pairs."""
    excess, shares = _excesses(piece, pairs, scores)
    bends = piece.weights[pairs.members] * (np.abs(excess) < smoothing / 2) / smoothing
    curvatures = bends[:, None] * shares
    own_components = piece.components[pairs.members]
    curvatures[np.arange(len(scores)), own_components] += np.bincount(pairs.own, bends, len(scores))
    return curvatures.astype(scores.dtype)


def outlier_weights(piece: Piece, forms: np.ndarray) -> np.ndarray:
    """Return `min(1, 1 / loss)` for each row, so that none starts with a loss above 1."""
    pairs, scores = near_pairs(piece, pack(forms), *forms.shape[:2], 0.0)
    hinges = np.maximum(_excesses(piece, pairs, scores)[0], 0)
    return 1 / np.maximum(np.bincount(pairs.members, hinges, len(piece.vectors)), 1)


def _excesses(piece: Piece, pairs: Pairs, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's excess, minus infinity for an own class, and its components' shares."""
    class_scores, shares = soft_minimum(scores)
    excess = 1 + scores[pairs.own, piece.components[pairs.members]] - class_scores
    excess[pairs.own] = -np.inf
    return excess, shares
