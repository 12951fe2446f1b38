"""Block maths of the hinges of eq. 9: their sum, its gradient and its curvature."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from distml.core.losses import smoothed_hinge
from distml.kernels.jit import kernel
from distml.learners.gaussian.margin.near_pairs import Pairs, Piece, near_pairs
from distml.learners.gaussian.scores.all_pairs import tiling
from distml.learners.gaussian.scores.classifier import soft_minimum
from distml.learners.gaussian.scores.listed_pairs import add_scatter


class Terms(NamedTuple):
    """A loss, the same with its corners rounded, and the gradient of that by the matrices.

    `curvature` sums `v v'` times the second derivative by each score, if it was asked for.
    """

    exact: float
    smoothed: float
    gradient: np.ndarray
    curvature: Any


@kernel
def excesses(piece: Piece, pairs: Pairs, scores: np.ndarray, softened: np.ndarray) -> np.ndarray:
    """Return `1 + own score - rival's score`, which eq. 8 asks to be at most 0, for listed pairs.

    The own score is that of the row's frozen component. The rival's, in `softened`, is the soft
    minimum over its components. A row's own class is no rival, and gets minus infinity.
    """
    result = np.empty(len(scores))
    for pair, own in enumerate(pairs.own):
        own_score = scores[own, piece.components[pairs.members[pair]]]
        result[pair] = -np.inf if pair == own else 1.0 + own_score - softened[pair]
    return result


@kernel
def hinges(excess: np.ndarray, weights: np.ndarray, smoothing: float) -> tuple[np.ndarray, ...]:
    """Sum `weights * max(excess, 0)`, exactly and with the corner rounded over `smoothing`.

    Also return the slopes of the rounded sum.
    """
    sums, slopes = np.zeros(2), np.empty(len(excess))
    for index, weight in enumerate(weights):
        value, slope = smoothed_hinge(excess[index], smoothing)
        sums[0] += weight * max(excess[index], 0.0)
        sums[1] += weight * value
        slopes[index] = weight * slope
    return sums, slopes


def hinge_terms(
    pieces: Iterable[Piece], matrices: np.ndarray, smoothing: float, with_curvature: bool
) -> Terms:
    """Sum the hinges of every row and rival class."""
    tiles, losses, gradient = tiling(matrices), np.zeros(2), np.zeros(matrices.shape)
    curvature = np.zeros(matrices.shape if with_curvature else ())
    for piece in pieces:
        pairs, scores = near_pairs(piece, tiles, *matrices.shape[:2], smoothing / 2)
        softened, shares = soft_minimum(scores)
        excess, weights = excesses(piece, pairs, scores, softened), piece.weights[pairs.members]
        sums, slopes = hinges(excess, weights, smoothing)
        losses += sums
        listing = piece.vectors, pairs.starts, pairs.members
        add_scatter(*listing, _by_score(piece, pairs, slopes, -shares), gradient)
        if with_curvature:
            bends = weights * (np.abs(excess) < smoothing / 2) / smoothing
            add_scatter(*listing, _by_score(piece, pairs, bends, shares), curvature)
    return Terms(losses[0], losses[1], gradient, curvature)


@kernel
def _by_score(piece: Piece, pairs: Pairs, amounts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Give each hinge's amount to its own score in full, and to its rival's scores by shares."""
    result = np.zeros_like(shares)
    for pair, own in enumerate(pairs.own):
        result[own, piece.components[pairs.members[pair]]] += amounts[pair]
        for component in range(shares.shape[1]):
            result[pair, component] += amounts[pair] * shares[pair, component]
    return result


def outlier_weights(piece: Piece, matrices: np.ndarray) -> np.ndarray:
    """Return `min(1, 1 / loss)` for each row, so that none starts with a loss above 1."""
    pairs, scores = near_pairs(piece, tiling(matrices), *matrices.shape[:2], 0.0)
    losses = np.maximum(excesses(piece, pairs, scores, soft_minimum(scores)[0]), 0)
    return 1 / np.maximum(np.bincount(pairs.members, losses, len(piece.vectors)), 1)
