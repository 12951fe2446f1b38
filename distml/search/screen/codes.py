"""A cheap lower bound on distance, from rows rounded to int16.

A row is centred, pulled into a ball, perhaps projected on a few principal axes, and rounded.
The first three steps never lengthen a distance, and the rounding does so by at most `slack`.
So a pair that the screen rejects is certainly too far apart, whatever the screen was fitted on.
"""

from typing import NamedTuple

import numpy as np

from distml.kernels.jit import vector_kernel

# In int16 units. At this length, products and squared norms still fit in int32.
BALL_RADIUS = 30_000.0


class Screen(NamedTuple):
    """How rows become codes. Cells form around `centres`, and a query visits a `share` of them."""

    centre: np.ndarray
    scale: float
    axes: np.ndarray | None = None
    centres: np.ndarray = np.zeros((1, 1), np.float32)
    share: float = 1.0
    has_trees: bool = False

    @property
    def width(self) -> int:
        """The coordinates in a code, which come in pairs."""
        count = len(self.centre if self.axes is None else self.axes)
        return count + count % 2

    @property
    def slack(self) -> float:
        """The most by which int16 and float32 rounding can lengthen a distance between codes."""
        n_roundings = 4 + (0 if self.axes is None else len(self.centre))
        float_error = n_roundings * 2.0**-24 * BALL_RADIUS
        return float(np.sqrt(self.width) * (1 + 2 * float_error) + 1)


def encode(rows: np.ndarray, screen: Screen) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' codes, as int32 pairs of int16, and the codes' squared norms."""
    codes = np.zeros((len(rows), screen.width), np.int16)
    norms = np.empty(len(rows), np.int64)
    step = max(64, 2**17 // rows.shape[1])  # small enough for the floats to stay in the cache
    for start in range(0, len(rows), step):
        points = into_ball(rows[start : start + step], screen)
        if screen.axes is not None:
            points = points @ screen.axes.T
        _round(points, codes[start:], norms[start:])
    return codes.view(np.int32), norms


def into_ball(rows: np.ndarray, screen: Screen) -> np.ndarray:
    """Return the rows centred and scaled, with the few that lie outside the ball on its surface."""
    points = np.empty(rows.shape, np.float32)
    _centre_and_clip(np.ascontiguousarray(rows), screen.centre, screen.scale, points)
    return points


@vector_kernel
def _centre_and_clip(rows: np.ndarray, centre: np.ndarray, scale: float, out: np.ndarray) -> None:
    for row in range(len(rows)):
        squared = 0.0
        for column in range(len(centre)):
            squared += (rows[row, column] - centre[column]) ** 2
        factor = min(scale, BALL_RADIUS / np.sqrt(squared))
        for column in range(len(centre)):
            out[row, column] = (rows[row, column] - centre[column]) * factor


@vector_kernel
def _round(points: np.ndarray, codes: np.ndarray, norms: np.ndarray) -> None:
    for row in range(len(points)):
        norm = np.int64(0)
        for column in range(points.shape[1]):
            code = np.int32(np.rint(points[row, column]))
            codes[row, column] = code
            norm += code * code
        norms[row] = norm
