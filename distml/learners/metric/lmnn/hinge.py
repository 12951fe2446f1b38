"""The push term of LMNN, on plain arrays.

For anchor i, its target j and a row l of another class, the violation is
`MARGIN + D(i, j) - D(i, l)`, where D is the squared distance. The push term sums a hinge of it.
"""

from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from distml.core.losses import smoothed_hinge
from distml.kernels.jit import inner_kernel, lean_kernel, vector_kernel
from distml.kernels.rowwise import add_difference, prefetch_row, row_distance

# Any other value would only scale the metric.
MARGIN = 1.0

_LOOKAHEAD = 4


class Hinge(NamedTuple):
    """`max(v, 0)` or its square. `width` rounds the corner with a parabola that wide."""

    squared: bool
    width: float = 0.0


class Triples(NamedTuple):
    """Constraints over the rows that they mention, so that a pass needs nothing else.

    Rows `edges[m]` to `edges[m + 1]` are seen under metric m. Anchor a is `rows[anchors[a]]`, with
    the targets `targets[a]` (-1 where there is none) and the pairs `offsets[a]` to
    `offsets[a + 1]`. A pair joins `impostors[p]` with `facing[p]`, which is the anchor under the
    impostor's metric. The distances to the targets are part of the loss, with the weight `pull`.
    """

    rows: np.ndarray
    edges: np.ndarray
    offsets: np.ndarray
    anchors: np.ndarray
    targets: np.ndarray
    facing: np.ndarray
    impostors: np.ndarray
    pull: float


@inner_kernel
def hinge_and_slope(violation: float, hinge: Hinge) -> tuple[float, float]:
    if hinge.squared:
        return max(violation, 0.0) ** 2, 2 * max(violation, 0.0)
    return smoothed_hinge(violation, hinge.width)


@lean_kernel
def push_loss(
    to_targets: np.ndarray, anchors: np.ndarray, to_impostors: np.ndarray, gain: float, hinge: Hinge
) -> tuple[float, int]:
    """Sum the hinge over (anchor, impostor) pairs, with every distance multiplied by `gain`.

    Also count the pairs that add to it.
    """
    loss, n_pairs = 0.0, 0
    for pair in range(len(anchors)):
        own = 0.0
        for place in range(to_targets.shape[1]):
            violation = MARGIN + gain * (to_targets[anchors[pair], place] - to_impostors[pair])
            own += hinge_and_slope(violation, hinge)[0]
        loss, n_pairs = loss + own, n_pairs + (own > 0)
    return loss, n_pairs


def loss_and_gradient(
    triples: Triples, components: np.ndarray, hinge: Hinge
) -> tuple[float, np.ndarray]:
    """Return the triples' loss and its gradient in L, or in a stack: D = |L (a - b)|^2."""
    # One allocation, which malloc keeps for the next pass where it would give two back.
    points, sums = np.empty((2, len(triples.rows), components.shape[-2]), np.float32)
    for matrix, rows in _by_metric(components, triples):
        np.matmul(triples.rows[rows], matrix.T, out=points[rows])
    loss = _loss(points, points, triples, hinge, sums)
    gradient = np.zeros_like(components)
    for matrix, rows in _by_metric(gradient, triples):
        np.matmul(sums[rows].T, triples.rows[rows], out=matrix)
    return loss, 2 * gradient


def loss_and_matrix_gradient(
    triples: Triples, components: np.ndarray, hinge: Hinge
) -> tuple[float, np.ndarray]:
    """Return the triples' loss and its gradient in M = L'L."""
    sums = np.empty_like(triples.rows)
    loss = _loss(triples.rows @ components.T, triples.rows, triples, hinge, sums)
    return loss, sums.T @ triples.rows


def _by_metric(matrices: np.ndarray, triples: Triples) -> Iterator[tuple[np.ndarray, slice]]:
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    return zip(stack, starmap(slice, pairwise(triples.edges)), strict=False)


def _loss(
    points: np.ndarray, carried: np.ndarray, triples: Triples, hinge: Hinge, sums: np.ndarray
) -> float:
    """Set `sums[a]` to the sum over b of `dloss/dD(a, b) (carried[a] - carried[b])`."""
    sums.fill(0)
    to_impostors, slopes = np.empty((2, np.diff(triples.offsets).max()))
    return _add_triples(points, carried, triples, hinge, sums, to_impostors, slopes)


@vector_kernel
def _add_triples(
    points: np.ndarray,
    carried: np.ndarray,
    triples: Triples,
    hinge: Hinge,
    sums: np.ndarray,
    to_impostors: np.ndarray,
    slopes: np.ndarray,
) -> float:
    facing, impostors, offsets, loss = triples.facing, triples.impostors, triples.offsets, 0.0
    for index in range(len(triples.anchors)):
        anchor, first = triples.anchors[index], offsets[index]
        count = offsets[index + 1] - first
        for pair in range(count):
            # Impostors lie all over memory, and waiting for each would take most of the time.
            upcoming = impostors[min(first + pair + _LOOKAHEAD, len(impostors) - 1)]
            prefetch_row(points, upcoming)
            prefetch_row(sums, upcoming)
            a, b = facing[first + pair], impostors[first + pair]
            to_impostors[pair], slopes[pair] = row_distance(points, a, points, b), 0.0
        for place in range(triples.targets.shape[1]):
            target = triples.targets[index, place]
            if target < 0:
                continue
            to_target, target_slope = row_distance(points, anchor, points, target), triples.pull
            loss += triples.pull * to_target
            for pair in range(count):
                value, slope = hinge_and_slope(MARGIN + to_target - to_impostors[pair], hinge)
                loss += value
                target_slope += slope
                slopes[pair] -= slope
            if target_slope:
                add_difference(sums, carried, anchor, target, target_slope)
        for pair in range(count):
            if slopes[pair]:
                a, b = facing[first + pair], impostors[first + pair]
                add_difference(sums, carried, a, b, slopes[pair])
    return loss
