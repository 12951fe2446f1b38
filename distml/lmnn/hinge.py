"""The push term of LMNN, on plain arrays.

For anchor i, its target j and a row l of another class, the violation is
`1 + D(i, j) - D(i, l)`, where D is the squared distance. The push term sums a hinge of it.
"""

from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from distml.jit import kernel, vector_kernel
from distml.tiles.rowwise import add_spring, prefetch_row, row_distance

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
    impostor's metric.
    """

    rows: np.ndarray
    edges: np.ndarray
    anchors: np.ndarray
    targets: np.ndarray
    offsets: np.ndarray
    facing: np.ndarray
    impostors: np.ndarray


@kernel
def hinge_and_slope(violation: float, hinge: Hinge) -> tuple[float, float]:
    if violation <= -hinge.width / 2:
        return 0.0, 0.0
    if hinge.squared:
        return violation**2, 2 * violation
    if violation >= hinge.width / 2:
        return violation, 1.0
    slope = violation / hinge.width + 0.5
    return slope**2 * hinge.width / 2, slope


@kernel
def push_loss(
    to_targets: np.ndarray, anchors: np.ndarray, to_impostors: np.ndarray, gain: float, hinge: Hinge
) -> float:
    """Sum the hinge over (anchor, impostor) pairs, with every distance multiplied by `gain`."""
    loss = 0.0
    for pair, anchor in enumerate(anchors):
        for place in range(to_targets.shape[1]):
            violation = 1 + gain * (to_targets[anchor, place] - to_impostors[pair])
            loss += hinge_and_slope(violation, hinge)[0]
    return loss


def push_and_gradient(
    triples: Triples, components: np.ndarray, hinge: Hinge
) -> tuple[float, np.ndarray]:
    """Return the push term and its gradient in L, or in a stack of them: D = |L (a - b)|^2."""
    points, forces = _points_and_forces(triples, components)
    loss = _push(points, points, triples, hinge, forces)
    gradient = np.zeros_like(components)
    for matrix, rows in _by_metric(gradient, triples):
        np.matmul(forces[rows].T, triples.rows[rows], out=matrix)
    return loss, 2 * gradient


def push_and_matrix_gradient(
    triples: Triples, components: np.ndarray, hinge: Hinge
) -> tuple[float, np.ndarray]:
    """Return the push term and its gradient in M = L'L."""
    forces = np.zeros_like(triples.rows)
    loss = _push(triples.rows @ components.T, triples.rows, triples, hinge, forces)
    return loss, forces.T @ triples.rows


def _points_and_forces(triples: Triples, components: np.ndarray) -> np.ndarray:
    """As one allocation, which malloc keeps for the next pass where it would give two back."""
    both = np.zeros((2, len(triples.rows), components.shape[-2]), np.float32)
    for matrix, rows in _by_metric(components, triples):
        np.matmul(triples.rows[rows], matrix.T, out=both[0, rows])
    return both


def _by_metric(matrices: np.ndarray, triples: Triples) -> Iterator[tuple[np.ndarray, slice]]:
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    return zip(stack, starmap(slice, pairwise(triples.edges)), strict=False)


@vector_kernel
def _push(
    points: np.ndarray, carried: np.ndarray, triples: Triples, hinge: Hinge, forces: np.ndarray
) -> float:
    """Return the loss. Force a is the sum over b of `dloss/dD(a, b) (carried[a] - carried[b])`."""
    targets, offsets, impostors = triples.targets, triples.offsets, triples.impostors
    to_targets, target_slopes = np.empty(targets.shape[1]), np.empty(targets.shape[1])
    loss = 0.0
    for index, anchor in enumerate(triples.anchors):
        for place in range(len(to_targets)):
            target = targets[index, place]
            to_targets[place] = row_distance(points, anchor, target) if target >= 0 else -np.inf
            target_slopes[place] = 0.0
        for pair in range(offsets[index], offsets[index + 1]):
            # Impostors lie all over memory, and waiting for each would take most of the time.
            upcoming = impostors[min(pair + _LOOKAHEAD, len(impostors) - 1)]
            prefetch_row(points, upcoming)
            prefetch_row(forces, upcoming)
            facing, impostor = triples.facing[pair], impostors[pair]
            to_impostor, impostor_slope = row_distance(points, facing, impostor), 0.0
            for place in range(len(to_targets)):
                value, slope = hinge_and_slope(1 + to_targets[place] - to_impostor, hinge)
                loss += value
                target_slopes[place] += slope
                impostor_slope -= slope
            if impostor_slope:
                add_spring(forces, carried, facing, impostor, impostor_slope)
        for place in range(len(to_targets)):
            if target_slopes[place]:
                add_spring(forces, carried, anchor, targets[index, place], target_slopes[place])
    return loss
