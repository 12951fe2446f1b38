"""Block maths of the hinges of eq. 9: their sum, its gradient and its curvature."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from distml.core.losses import smoothed_hinge
from distml.kernels.jit import kernel
from distml.learners.gaussian.margin.near_pairs import Batch, NearPairs, near_pairs
from distml.learners.gaussian.scores.all_pairs import Tiling, tiling
from distml.learners.gaussian.scores.listed_pairs import add_scatter, soft_minima


class Terms(NamedTuple):
    """A loss, the same with its corners rounded, and the gradient of that by the matrices.

    `curvature` sums `v v'` times the second derivative by each score. A pass of `order` 0, 1 or 2
    finds that many derivatives, and leaves the others empty.
    """

    exact: float
    smoothed: float
    gradient: np.ndarray
    curvature: np.ndarray


def zero_derivatives(shape: tuple[int, ...], order: int) -> list[np.ndarray]:
    """Return the gradient and the curvature of no rows."""
    return [np.zeros(shape if order > lower else (0, *shape[1:])) for lower in range(2)]


@kernel
def violations(
    batch: Batch, pairs: NearPairs, scores: np.ndarray, softened: np.ndarray
) -> np.ndarray:
    """Return `1 + own score - rival's score`, which eq. 8 asks to be at most 0, for listed pairs.

    The own score is that of the row's frozen component. The rival's, in `softened`, is the soft
    minimum over its components. A row's own class is no rival, and gets minus infinity.
    """
    result = np.empty(len(scores))
    for pair, own in enumerate(pairs.own):
        own_score = scores[own, batch.components[pairs.members[pair]]]
        result[pair] = -np.inf if pair == own else 1.0 + own_score - softened[pair]
    return result


@kernel
def hinges(
    violated: np.ndarray, weights: np.ndarray, smoothing: float, losses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add up `weights * max(violated, 0)`, exactly and with the corner rounded over `smoothing`.

    Return the first and second derivatives of the rounded terms.
    """
    slopes, curvatures = np.empty(len(weights)), np.empty(len(weights))
    for index, weight in enumerate(weights):
        value, slope = smoothed_hinge(violated[index], smoothing)
        losses[0] += weight * max(violated[index], 0.0)
        losses[1] += weight * value
        slopes[index] = weight * slope
        curvatures[index] = weight / smoothing if abs(violated[index]) < smoothing / 2 else 0.0
    return slopes, curvatures


def hinge_terms(
    batches: Iterable[Batch], matrices: np.ndarray, smoothing: float, order: int
) -> Terms:
    """Sum the hinges of every row and rival class."""
    tiles, losses = tiling(matrices), np.zeros(2)
    gradient, curvature = zero_derivatives(matrices.shape, order)
    for batch in batches:
        _add_terms(batch, tiles, *matrices.shape[:2], smoothing, losses, gradient, curvature)
    return Terms(losses[0], losses[1], gradient, curvature)


@kernel
def _add_terms(
    batch: Batch,
    tiles: Tiling,
    n_classes: int,
    n_components: int,
    smoothing: float,
    losses: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
) -> None:
    pairs, scores = near_pairs(batch, tiles, n_classes, n_components, smoothing / 2)
    softened, shares = soft_minima(scores)
    violated, weights = violations(batch, pairs, scores, softened), batch.weights[pairs.members]
    slopes, curvatures = hinges(violated, weights, smoothing, losses)
    for sums, amounts, sign in ((gradient, slopes, -1.0), (curvature, curvatures, 1.0)):
        if len(sums):
            by_score = _by_score(batch, pairs, amounts, shares, sign)
            add_scatter(batch.vectors, pairs.starts, pairs.members, by_score, sums)


@kernel
def _by_score(
    batch: Batch, pairs: NearPairs, amounts: np.ndarray, shares: np.ndarray, rival_sign: float
) -> np.ndarray:
    """Give each hinge's amount to its own score in full, and to its rival's scores by shares."""
    result = np.zeros_like(shares)
    for pair, own in enumerate(pairs.own):
        result[own, batch.components[pairs.members[pair]]] += amounts[pair]
        for component in range(shares.shape[1]):
            result[pair, component] += rival_sign * amounts[pair] * shares[pair, component]
    return result


def outlier_weights(batch: Batch, matrices: np.ndarray) -> np.ndarray:
    """Return `min(1, 1 / loss)` for each row, so that none starts with a loss above 1."""
    pairs, scores = near_pairs(batch, tiling(matrices), *matrices.shape[:2], 0.0)
    losses = np.maximum(violations(batch, pairs, scores, soft_minima(scores)[0]), 0)
    return 1 / np.maximum(np.bincount(pairs.members, losses, len(batch.vectors)), 1)
