"""Block maths of the large-margin constraints: which ones are near, their loss and its gradient.

The *excess* of a row over a rival class is `1 + own score - rival's score`, and eq. 9 sums its
positive part. The own score is that of the row's frozen component. The rival's is the soft
minimum over its components.
"""

from typing import NamedTuple

import numpy as np

from distml.gmm.forms import TILE_ROWS, pack, score_tile, soft_minimum, tile_buffers
from distml.jit import kernel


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
    """Score every row and class, and return the pairs of excess above `-reach`, with scores."""
    vectors, codes, components, _ = piece
    columns, tile = tile_buffers(vectors, packed)
    limits = np.empty(TILE_ROWS, vectors.dtype)
    members = np.empty((n_classes, len(vectors) + 1), np.uint32)
    scores = np.empty((n_classes, len(vectors), n_components), vectors.dtype)
    counts = np.zeros(n_classes, np.int64)
    has_rival = np.zeros(len(vectors), np.bool_)
    for first in range(0, len(vectors), TILE_ROWS):
        n_rows = min(TILE_ROWS, len(vectors) - first)
        score_tile(vectors[first : first + n_rows], packed, columns, tile)
        for slot in range(n_rows):
            own_form = codes[first + slot] * n_components + components[first + slot]
            limits[slot] = tile[own_form, slot] + 1 + reach
        for label in range(n_classes):
            count, form = counts[label], label * n_components
            for slot in range(n_rows if _any_near(tile, form, n_components, limits) else 0):
                row = first + slot
                if _is_near(tile, form, n_components, slot, limits[slot]) and codes[row] != label:
                    members[label, count], has_rival[row] = row, True
                    for k in range(n_components):
                        scores[label, count, k] = tile[form + k, slot]
                    count += 1
            counts[label] = count
        for slot in range(n_rows):
            if has_rival[first + slot]:
                label = codes[first + slot]
                members[label, counts[label]] = first + slot
                for k in range(n_components):
                    scores[label, counts[label], k] = tile[label * n_components + k, slot]
                counts[label] += 1
    return _joined(members, scores, counts, codes)


@kernel
def _any_near(tile: np.ndarray, form: int, n_components: int, limits: np.ndarray) -> bool:
    found = n_components > 1
    for slot in range(TILE_ROWS):
        found |= tile[form, slot] < limits[slot]
    return found


@kernel
def _is_near(tile: np.ndarray, form: int, n_components: int, slot: int, limit: float) -> bool:
    """Tell whether the soft minimum of a class's scores is below a limit."""
    least = tile[form, slot]
    for k in range(1, n_components):
        least = min(least, tile[form + k, slot])
    # It lies within log(n_components) of the least, and that is within n_components - 1.
    if least < limit or least >= limit + (n_components - 1):
        return least < limit
    total = 0.0
    for k in range(n_components):
        total += np.exp(limit - tile[form + k, slot])
    return total > 1


@kernel
def _joined(
    members: np.ndarray, scores: np.ndarray, counts: np.ndarray, codes: np.ndarray
) -> tuple[Pairs, np.ndarray]:
    """Put the classes' lists end to end."""
    starts = np.zeros(len(counts) + 1, np.int64)
    for label in range(len(counts)):
        starts[label + 1] = starts[label] + counts[label]
    all_members = np.empty(starts[-1], np.uint32)
    all_scores = np.empty((starts[-1], scores.shape[2]), scores.dtype)
    own_of_row = np.empty(len(codes), np.uint32)
    for label in range(len(counts)):
        for index in range(counts[label]):
            pair, row = starts[label] + index, members[label, index]
            all_members[pair] = row
            for k in range(scores.shape[2]):
                all_scores[pair, k] = scores[label, index, k]
            if codes[row] == label:
                own_of_row[row] = pair
    return Pairs(starts, all_members, own_of_row[all_members]), all_scores


def summed_hinges(
    piece: Piece, pairs: Pairs, scores: np.ndarray, smoothing: float
) -> tuple[float, float, np.ndarray]:
    """Return the exact loss of listed pairs, the smoothed loss, and its slopes by their scores."""
    class_scores, slopes = soft_minimum(scores)
    return *_summed_hinges(piece, pairs, scores, class_scores, slopes, smoothing), slopes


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
