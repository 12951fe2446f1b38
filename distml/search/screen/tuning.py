"""Suit a screen to a search, from a sample. These choices change the time, never a result.

Costs are counted in coordinates screened.
"""

from typing import NamedTuple

import numpy as np

from distml.search.screen.cells import fit_centres, share_visited
from distml.search.screen.codes import BALL_RADIUS, Screen, into_ball
from distml.search.screen.tree import MOST_COLUMNS

SAMPLE_ROWS = 2048
N_PROBES = 64

_CENTRING_ROWS = 128
_AXIS_COUNTS = np.array([8, 12, 16, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192])
_MOST_AXES_SHARE, _ROWS_PER_AXIS = 0.7, 12
_FEWEST_FOR_AXES, _FEWEST_FOR_TREES = 500, 1000
_FEWEST_CELLS, _MOST_CELLS = 16, 512
_ROWS_PER_CELL, _QUERIES_PER_CELL = 96, 24

# Of a pair beyond its coordinates; of confirming one, and each of its columns; of finding axes.
PAIR_COST = 16
_HIT_COST, _HIT_COLUMN_COST = 8000, 8
_FIXED_COST, _EIGENVECTOR_COST = 1e8, 600
_LEAST_COST_FOR_CELLS = 3e9


class Effort(NamedTuple):
    """The most principal axes and cells that a search can repay."""

    n_axes: int = 0
    n_cells: int = 1
    has_trees: bool = False

    @property
    def sample_rows(self) -> int:
        if not self.n_axes and self.n_cells == 1:
            return _CENTRING_ROWS
        wanted = max(_ROWS_PER_AXIS * self.n_axes, 16 * self.n_cells, 4 * _CENTRING_ROWS)
        return min(wanted, SAMPLE_ROWS)


class Probes(NamedTuple):
    """Typical queries, and how far they search."""

    rows: np.ndarray
    squared_radii: np.ndarray


def effort_for(
    shape: tuple[int, ...], n_queries: float, block_rows: float, n_hits: float
) -> Effort:
    """Weigh preparing against a plain search, where a query meets `block_rows` of each block."""
    n_rows, n_columns = shape
    if n_columns <= MOST_COLUMNS and min(n_queries, block_rows) >= _FEWEST_FOR_TREES:
        return Effort(has_trees=True)
    plain = n_queries * n_rows * (n_columns + PAIR_COST)
    n_axes = _affordable_axes(n_columns, plain) if min(n_queries, n_rows) >= _FEWEST_FOR_AXES else 0
    cell_rows = max(_ROWS_PER_CELL, 2 * n_hits)
    n_cells = min(block_rows / cell_rows, n_queries / _QUERIES_PER_CELL, _MOST_CELLS)
    is_narrow = n_axes > 0 or n_columns <= _AXIS_COUNTS[-1]
    has_cells = n_cells >= _FEWEST_CELLS and plain >= _LEAST_COST_FOR_CELLS and is_narrow
    return Effort(n_axes, 1 << int(np.log2(n_cells)) if has_cells else 1)


def _affordable_axes(n_columns: int, plain_cost: float) -> int:
    """Count the axes that an eighth of a plain search can find, or 0 if too few to help."""
    products = 10 * n_columns * _AXIS_COUNTS * (_ROWS_PER_AXIS * _AXIS_COUNTS)
    costs = products + _EIGENVECTOR_COST * _AXIS_COUNTS**3 + _FIXED_COST
    is_affordable = (_MOST_AXES_SHARE * n_columns >= _AXIS_COUNTS) & (costs <= plain_cost / 8)
    count = int(max(_AXIS_COUNTS[is_affordable], default=0))
    return count if count >= min(n_columns, _AXIS_COUNTS[-1]) / 2 else 0


def fit_screen(sample: np.ndarray, effort: Effort, wanted: float | Probes) -> Screen:
    """Suit a screen to some queries, or to queries that each find about a share of the rows."""
    screen = _ball_around(sample[:: max(1, len(sample) // _CENTRING_ROWS)].astype(np.float64))
    if effort.has_trees:
        return screen._replace(has_trees=True)
    if effort == Effort() or len(sample) < 2 * _CENTRING_ROWS:
        return screen
    points = into_ball(sample, screen)
    if isinstance(wanted, Probes):
        queries, reach = into_ball(wanted.rows, screen), wanted.squared_radii * screen.scale**2
    else:
        step = len(points) // N_PROBES
        queries, points = points[::step], np.delete(points, np.s_[::step], axis=0)
        reach = _expected_reach(_distances(queries, points), wanted)
    trial = _Trial(queries, points, reach)
    return _with_axes(screen, trial, effort) or _with_cells(screen, trial, effort.n_cells)


class _Trial(NamedTuple):
    """A small search, within the ball, on which choices are tried."""

    queries: np.ndarray
    points: np.ndarray
    squared_reaches: np.ndarray

    def leading(self, count: int) -> "_Trial":
        return self._replace(queries=self.queries[:, :count], points=self.points[:, :count])

    def share_within(self) -> float:
        return float(np.mean(_distances(self.queries, self.points) < self.squared_reaches[:, None]))


def _with_axes(screen: Screen, trial: _Trial, effort: Effort) -> Screen | None:
    """Keep the leading axes with the least cost of screening and confirming, if any beat all."""
    n_points, n_columns = trial.points.shape
    counts = _AXIS_COUNTS[min(effort.n_axes, n_points) >= _AXIS_COUNTS]
    if not len(counts):
        return None
    axes = _leading_axes(trial.points, counts[-1])
    turned = trial._replace(queries=trial.queries @ axes.T, points=trial.points @ axes.T)
    needless = np.array([turned.leading(m).share_within() for m in counts]) - trial.share_within()
    confirming = (_HIT_COST + _HIT_COLUMN_COST * n_columns) * needless
    # A few probes miss the rare queries that let most rows through, so a small gain is not real.
    if min(counts + confirming) >= _MOST_AXES_SHARE * n_columns:
        return None
    count = counts[np.argmin(counts + confirming)]
    screen = _with_cells(screen, turned.leading(count), effort.n_cells)
    return screen._replace(axes=axes[: counts[np.argmin(screen.share * counts + confirming)]])


def _with_cells(screen: Screen, trial: _Trial, count: int) -> Screen:
    """Add cells, unless queries would visit nearly all of them."""
    if count == 1:
        return screen
    centres = fit_centres(trial.points, min(count, len(trial.points) // 2))
    share = share_visited(trial.queries, np.sqrt(np.maximum(trial.squared_reaches, 0)), centres)
    # Real cells end well short of their bisectors, which is about as good as squaring the share.
    return screen._replace(centres=centres, share=max(share**2, 0.01)) if share < 0.9 else screen


def _ball_around(points: np.ndarray) -> Screen:
    centre = np.sort(points, axis=0)[len(points) // 2]
    lengths = np.sort(np.linalg.norm(points - centre, axis=1))
    # Queries beyond the ball are slow, so it is as roomy as the codes' precision allows.
    roominess = np.clip(40 / np.sqrt(points.shape[1]), 2, 8)
    radius = roominess * (lengths[int(0.98 * (len(points) - 1))] or lengths[-1] or 1.0)
    return Screen(centre, BALL_RADIUS / radius)


def _leading_axes(points: np.ndarray, count: int) -> np.ndarray:
    """Roughly the principal axes, by one step of subspace iteration, but exactly orthonormal."""
    starts = points[:: len(points) // count][:count] / BALL_RADIUS**2
    basis = np.linalg.qr((points.T @ (points @ starts.T)).astype(np.float64))[0]
    projected = points @ basis.astype(np.float32)
    turn = np.linalg.eigh((projected.T @ projected).astype(np.float64))[1]
    return np.ascontiguousarray((basis @ turn[:, ::-1]).T, np.float32)


def _distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    distances = (-2 * queries) @ points.T
    distances += np.einsum("ij,ij->i", points, points)
    distances += np.einsum("ij,ij->i", queries, queries)[:, None]
    return distances


def _expected_reach(distances: np.ndarray, hit_share: float) -> np.ndarray:
    """Estimate the squared radius that holds a share of the rows, however few are in the sample."""
    rank = hit_share * distances.shape[1]
    nearest = np.maximum(np.sort(distances, axis=1), 1)
    if rank >= 1:
        return nearest[:, min(int(rank), nearest.shape[1]) - 1]
    growth_per_doubling = np.median(nearest[:, 7] / nearest[:, 0]) ** (1 / 3)
    return nearest[:, 0] * growth_per_doubling ** np.log2(rank)
