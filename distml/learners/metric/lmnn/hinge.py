"""The push term of LMNN, on plain arrays.

For anchor i, its target j and a row l of another class, the violation is
`1 + D(i, j) - D(i, l)`, where D is the squared distance. The push term sums a hinge of it.
"""

from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from distml.core.losses import smoothed_hinge
from distml.kernels.jit import inner_kernel, kernel, vector_kernel
from distml.kernels.rowwise import add_difference, prefetch_row, row_distance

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
    offsets: np.ndarray
    anchors: np.ndarray
    targets: np.ndarray
    facing: np.ndarray
    impostors: np.ndarray


@inner_kernel
def hinge_and_slope(violation: float, hinge: Hinge) -> tuple[float, float]:
    if hinge.squared:
        return max(violation, 0.0) ** 2, 2 * max(violation, 0.0)
    return smoothed_hinge(violation, hinge.width)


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
    # One allocation, which malloc keeps for the next pass where it would give two back.
    points, forces = np.zeros((2, len(triples.rows), components.shape[-2]), np.float32)
    mapped_rows(triples, components, out=points)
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


def mapped_rows(triples: Triples, matrices: np.ndarray, out: Any = None) -> np.ndarray:
    """Map each row by the matrix of its metric."""
    out = np.empty((len(triples.rows), matrices.shape[-2]), np.float32) if out is None else out
    for matrix, rows in _by_metric(matrices, triples):
        np.matmul(triples.rows[rows], matrix.T, out=out[rows])
    return out


def _by_metric(matrices: np.ndarray, triples: Triples) -> Iterator[tuple[np.ndarray, slice]]:
    stack = matrices.reshape(-1, *matrices.shape[-2:])
    return zip(stack, starmap(slice, pairwise(triples.edges)), strict=False)


@vector_kernel
def _push(
    points: np.ndarray, carried: np.ndarray, triples: Triples, hinge: Hinge, forces: np.ndarray
) -> float:
    """Return the loss. Force a is the sum over b of `dloss/dD(a, b) (carried[a] - carried[b])`."""
    facing, impostors, offsets = triples.facing, triples.impostors, triples.offsets
    to_impostors = np.empty((offsets[1:] - offsets[:-1]).max())
    slopes, loss = np.empty_like(to_impostors), 0.0
    for index, anchor in enumerate(triples.anchors):
        first, count = offsets[index], offsets[index + 1] - offsets[index]
        for pair in range(count):
            # Impostors lie all over memory, and waiting for each would take most of the time.
            upcoming = impostors[min(first + pair + _LOOKAHEAD, len(impostors) - 1)]
            prefetch_row(points, upcoming)
            prefetch_row(forces, upcoming)
            a, b = facing[first + pair], impostors[first + pair]
            to_impostors[pair], slopes[pair] = row_distance(points, a, points, b), 0.0
        for place in range(triples.targets.shape[1]):
            target = triples.targets[index, place]
            if target < 0:
                continue
            margin, target_slope = 1.0 + row_distance(points, anchor, points, target), 0.0
            for pair in range(count):
                value, slope = hinge_and_slope(margin - to_impostors[pair], hinge)
                loss += value
                target_slope += slope
                slopes[pair] -= slope
            if target_slope:
                add_difference(forces, carried, anchor, target, target_slope)
        for pair in range(count):
            if slopes[pair]:
                a, b = facing[first + pair], impostors[first + pair]
                add_difference(forces, carried, a, b, slopes[pair])
    return loss
