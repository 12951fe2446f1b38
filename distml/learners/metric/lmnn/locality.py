"""An order of the rows in which each run of them lies close together.

A piece of the working set holds every row that its anchors mention. Anchors that are close mention
the same rows, so the pieces then repeat fewer of each other's, and a pass does less work.
"""

import numpy as np

from distml.core.grouping import group_by
from distml.data.rows import Rows

_DEPTH, _POWER_STEPS = 6, 3
_SAMPLE_ROWS = 16 << _DEPTH


def local_order(rows: Rows, origin: np.ndarray) -> np.ndarray:
    """Order rows by their cell in a tree that halves each cell across its longest axis."""
    cells, axes, medians = [rows.sample(_SAMPLE_ROWS) - origin], [], []
    for _ in range(2**_DEPTH - 1):
        points = cells.pop(0)
        axes.append(_longest_axis(points))
        order = np.argsort(along := points @ axes[-1], kind="stable")
        half = len(order) // 2
        medians.append(along[order[half]])
        cells += [points[order[: half + 1]], points[order[half:]]]
    tree = (origin, np.array(axes), np.array(medians))
    homes = rows.map(_cells, *tree, tail=(), dtype=np.int32).to_numpy()
    return group_by(homes, 2**_DEPTH)[1]


def _longest_axis(points: np.ndarray) -> np.ndarray:
    """Roughly, by a few steps of the power method."""
    centred = points - points.mean(axis=0)
    axis = centred[0]
    for _ in range(_POWER_STEPS):
        axis = (centred @ (axis / (np.linalg.norm(axis) or 1.0))) @ centred
        axis /= np.abs(axis).max() or 1.0
    return axis


def _cells(
    block: np.ndarray, origin: np.ndarray, axes: np.ndarray, medians: np.ndarray
) -> np.ndarray:
    """Node i has the children 2i + 1 and 2i + 2."""
    is_beyond = (block - origin) @ axes.T >= medians
    nodes, places = np.zeros(len(block), np.int32), np.arange(len(block))
    for _ in range(_DEPTH):
        nodes = 2 * nodes + 1 + is_beyond[places, nodes]
    return nodes - len(axes)
