"""A cheap lower bound on distance, from rows rounded to int16.

A row is centred, pulled into a ball, perhaps projected on principal axes, and rounded. The first
three steps never lengthen a distance, and the rounding does so by at most `slack`. So a pair that
the screen rejects is certainly too far apart, whatever the screen was fitted on.
"""

from typing import NamedTuple

import numpy as np

from distml.kernels.jit import vector_kernel
from distml.search.screen.metrics import EUCLIDEAN, on_sphere

# In int16 units. At this length, products and squared norms still fit in int32.
BALL_RADIUS = 30_000.0


class Screen(NamedTuple):
    """How rows become codes. Cells form around `centres`.

    `early_stages` are the counts of leading coordinates after which a pair may be rejected early.
    For the inner product, no searched row may be longer than `longest`.
    """

    centre: np.ndarray
    scale: float
    metric: int = EUCLIDEAN
    longest: float | None = None
    axes: np.ndarray | None = None
    early_stages: tuple[int, ...] = ()
    centres: np.ndarray = np.zeros((1, 1), np.float32)
    share: float = 1.0
    has_trees: bool = False

    @property
    def width(self) -> int:
        """The coordinates in a code, which come in pairs."""
        count = len(self.centre if self.axes is None else self.axes)
        return count + count % 2

    @property
    def stages(self) -> np.ndarray:
        """Stage s takes the pairs of coordinates `stages[s]` to `stages[s + 1]`."""
        return np.array([0, *self.early_stages, self.width]) // 2

    @property
    def slack(self) -> float:
        """The most by which all rounding can change a distance between codes."""
        n_columns = len(self.centre)
        in_float32 = (4 + (0 if self.axes is None else n_columns)) * 2.0**-24 * BALL_RADIUS
        # A cosine near 1 has lost digits, which the square root in its distance magnifies.
        on_the_sphere = self.scale * np.sqrt((n_columns + 8) * 2.0**-48)
        slack = np.sqrt(self.width) * (1 + 2 * in_float32) + 1
        return float(slack if self.metric == EUCLIDEAN else slack + on_the_sphere)


class Encoded(NamedTuple):
    """Codes as int32 pairs of int16, and their squared norms up to the end of each stage.

    If they `are_faithful`, no step has shortened a distance, so codes also bound it from above.
    """

    codes: np.ndarray
    norms: np.ndarray
    are_faithful: bool


def encode(rows: np.ndarray, screen: Screen, *, are_queries: bool = False) -> Encoded:
    """Round rows to codes, in strips small enough for the floats to stay in the cache."""
    stages, step = screen.stages, max(256, 2**16 // rows.shape[1])
    codes = np.zeros((len(rows), screen.width), np.int16)
    norms = np.empty((len(rows), len(stages) - 1), np.int32)
    for start in range(0, len(rows), step):
        points = into_ball(rows[start : start + step], screen, are_queries=are_queries)
        if screen.axes is not None:
            points = points @ screen.axes.T
        _round(points, stages, codes[start:], norms[start:])
    has_all_axes = screen.axes is None or len(screen.axes) == len(screen.centre)
    is_inside = np.sqrt(norms[:, -1].max(initial=0)) + screen.slack < BALL_RADIUS
    return Encoded(codes.view(np.int32), norms, bool(has_all_axes and is_inside))


def into_ball(rows: np.ndarray, screen: Screen, *, are_queries: bool = False) -> np.ndarray:
    """Return the rows centred and scaled, with the few that lie outside the ball on its surface."""
    if screen.metric != EUCLIDEAN:
        rows = on_sphere(rows, screen.longest, are_queries=are_queries)
    points = np.empty(rows.shape, np.float32)
    _centre_and_clip(read_only(rows), read_only(screen.centre), screen.scale, points)
    return points


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a contiguous view, so that a kernel is compiled once for arrays of any origin."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@vector_kernel
def _centre_and_clip(rows: np.ndarray, centre: np.ndarray, scale: float, out: np.ndarray) -> None:
    for row in range(len(rows)):
        squared = 0.0
        for column in range(len(centre)):
            gap = rows[row, column] - centre[column]
            squared += gap * gap
        factor = min(scale, BALL_RADIUS / np.sqrt(squared))
        for column in range(len(centre)):
            out[row, column] = (rows[row, column] - centre[column]) * factor


@vector_kernel
def _round(points: np.ndarray, stages: np.ndarray, codes: np.ndarray, norms: np.ndarray) -> None:
    for row in range(len(points)):
        norm = np.int32(0)
        for stage in range(len(stages) - 1):
            stop = min(2 * stages[stage + 1], points.shape[1])
            for column in range(np.uint64(2 * stages[stage]), np.uint64(stop)):
                code = np.int32(np.rint(points[row, column]))
                codes[row, column] = code
                norm = np.int32(norm + code * code)
            norms[row, stage] = norm
