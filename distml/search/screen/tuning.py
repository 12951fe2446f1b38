"""Suit a screen to a search, from a sample. These choices change the time, never a result.

Costs are counted in coordinates screened. A multiplication in float32 BLAS is two of those.
"""

from typing import NamedTuple

import numpy as np

from distml.search.screen.cells import fit_centres, share_visited
from distml.search.screen.codes import BALL_RADIUS, Screen, into_ball
from distml.search.screen.metrics import COSINE, EUCLIDEAN, INNER_PRODUCT, on_sphere
from distml.search.screen.tree import MOST_COLUMNS

_SAMPLE_ROWS, _N_PROBES = 4096, 64

_CENTRING_ROWS = 128
_AXIS_COUNTS = np.array([8, 12, 16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384])
_ROWS_PER_AXIS, _STAGE_COLUMNS = 12, 16
_FEWEST_FOR_TREES = 1000
_FEWEST_CELLS, _MOST_CELLS = 16, 512
_ROWS_PER_CELL, _QUERIES_PER_CELL = 96, 24
_MOST_CELL_COLUMNS = 192

# Of a pair beyond its coordinates; of measuring one, and each of its columns; of an eigenvector.
PAIR_COST = 16
_HIT_COST, _HIT_COLUMN_COST = 4000, 40
_EIGENVECTOR_COST = 100

# A step of the screen goes on while any of its pairs passes, but near rows pass together.
_INDEPENDENT_PAIRS = 32


class Effort(NamedTuple):
    """The most principal axes and cells that a search can repay."""

    n_axes: int = 0
    n_cells: int = 1
    has_trees: bool = False

    @property
    def sample_rows(self) -> int:
        if not self.n_axes and self.n_cells == 1:
            return _CENTRING_ROWS
        wanted = max(_ROWS_PER_AXIS * self.n_axes, 8 * self.n_cells, 4 * _CENTRING_ROWS)
        return min(wanted, _SAMPLE_ROWS)


def effort_for(
    shape: tuple[int, ...], n_queries: float, block_rows: float, n_hits: float, metric: int
) -> Effort:
    """Weigh preparing against a plain search, where a query meets `block_rows` of each block."""
    n_rows, n_columns = shape
    is_few_columns = metric == EUCLIDEAN and n_columns <= MOST_COLUMNS
    if is_few_columns and min(n_queries, block_rows) >= _FEWEST_FOR_TREES:
        return Effort(has_trees=True)
    n_axes = _affordable_axes(n_rows, n_queries, n_columns + (metric != EUCLIDEAN))
    cell_rows = max(_ROWS_PER_CELL, 2 * n_hits)
    n_cells = min(block_rows / cell_rows, n_queries / _QUERIES_PER_CELL, _MOST_CELLS)
    has_cells = n_cells >= _FEWEST_CELLS and (n_axes > 0 or n_columns <= _MOST_CELL_COLUMNS)
    return Effort(n_axes, 1 << int(np.log2(n_cells)) if has_cells else 1)


def _affordable_axes(n_rows: int, n_queries: float, n_columns: int) -> int:
    """Count the axes that a quarter of a plain search can find and apply, or 0 if too few."""
    counts = np.minimum(_AXIS_COUNTS, n_columns).astype(float)
    counts[counts > 0.95 * n_columns] = n_columns
    n_projected = n_rows + n_queries + 5 * np.minimum(_ROWS_PER_AXIS * counts, _SAMPLE_ROWS)
    costs = 2 * n_projected * n_columns * counts + _EIGENVECTOR_COST * counts**3
    count = int(max(counts[costs <= n_queries * n_rows * n_columns / 4], default=0))
    return count if count >= max(16, min(n_columns / 2, _MOST_CELL_COLUMNS)) else 0


def fit_screen(
    sample: np.ndarray,
    effort: Effort,
    hit_share: float,
    metric: int = EUCLIDEAN,
    longest: float | None = None,
) -> Screen:
    """Suit a screen to queries that each find about a share of the rows."""
    screen = _ball_around(sample[:: max(1, len(sample) // _CENTRING_ROWS)], metric, longest)
    if effort.has_trees:
        return screen._replace(has_trees=True)
    if effort == Effort() or len(sample) < 2 * _CENTRING_ROWS:
        return screen
    probes = np.s_[:: len(sample) // _N_PROBES]
    points = into_ball(np.delete(sample, probes, axis=0), screen)
    queries = into_ball(sample[probes], screen, are_queries=True)
    trial = _Trial(queries, points, _expected_radii(_distances(queries, points), hit_share))
    return _with_axes(screen, trial, effort) or _with_cells(screen, trial, effort.n_cells)


class _Trial(NamedTuple):
    """A small search, within the ball, on which choices are tried."""

    queries: np.ndarray
    points: np.ndarray
    squared_radii: np.ndarray

    def leading(self, count: int) -> "_Trial":
        return self._replace(queries=self.queries[:, :count], points=self.points[:, :count])

    def shares_within(self, counts: np.ndarray) -> np.ndarray:
        """Return the share of pairs that pass, on each of some rising counts of coordinates."""
        distances, shares = np.float32(0), []
        for start, stop in zip([0, *counts[:-1]], counts, strict=True):
            distances += _distances(self.queries[:, start:stop], self.points[:, start:stop])
            shares.append(np.mean(distances < self.squared_radii[:, None]))
        return np.array(shares)


def _with_axes(screen: Screen, trial: _Trial, effort: Effort) -> Screen | None:
    """Turn to the leading axes, if that lowers the cost of screening and measuring."""
    n_columns, most = trial.points.shape[1], min(effort.n_axes, len(trial.points))
    if not most:
        return None
    axes = _leading_axes(trial.points, most)
    turned = trial._replace(queries=trial.queries @ axes.T, points=trial.points @ axes.T)
    counts = np.append(_AXIS_COUNTS[most > 1.15 * _AXIS_COUNTS], most)
    shares = turned.shares_within(counts)
    needless = np.maximum(shares - trial.shares_within(np.array([n_columns])), 0)
    goes_on = 1 - (1 - shares) ** _INDEPENDENT_PAIRS
    screening = np.diff(counts, prepend=0) @ np.append(1, goes_on[:-1])
    if screening + needless[-1] * (_HIT_COST + _HIT_COLUMN_COST * n_columns) > 0.9 * n_columns:
        return None
    cell_columns = min(counts[np.argmin(counts + _HIT_COST * needless)], _MOST_CELL_COLUMNS)
    screen = _with_cells(screen, turned.leading(cell_columns), effort.n_cells)
    # Cells leave only near pairs, and those pass a stage more often.
    is_stage = (goes_on / screen.share**0.5 < 0.85) & (counts % _STAGE_COLUMNS == 0)
    stages = tuple(counts[:-1][is_stage[:-1]].tolist())
    share = float(screen.share * screening / most)
    return screen._replace(axes=axes, early_stages=stages, share=share)


def _with_cells(screen: Screen, trial: _Trial, count: int) -> Screen:
    """Add cells. Even if queries visit nearly all, they come to the nearest rows first."""
    if count == 1 or trial.points.shape[1] > _MOST_CELL_COLUMNS:
        return screen
    centres = fit_centres(trial.points, min(count, len(trial.points) // 2))
    share = share_visited(trial.queries, np.sqrt(np.maximum(trial.squared_radii, 0)), centres)
    # Real cells end well short of their bisectors, which is about as good as squaring the share.
    return screen._replace(centres=centres, share=max(share**2, 0.01))


def _ball_around(rows: np.ndarray, metric: int, longest: float | None) -> Screen:
    if metric == INNER_PRODUCT:  # queries may lie anywhere on the sphere, wherever the rows do
        return Screen(np.zeros(rows.shape[1] + 1), BALL_RADIUS / 1.1, metric, longest)
    points = on_sphere(rows, are_queries=False) if metric == COSINE else rows.astype(np.float64)
    centre = np.sort(points, axis=0)[len(points) // 2].copy()
    lengths = np.sort(np.linalg.norm(points - centre, axis=1))
    # Queries beyond the ball are slow, so it is as roomy as the codes' precision allows.
    roominess = np.clip(40 / np.sqrt(points.shape[1]), 2, 8)
    radius = roominess * (lengths[int(0.98 * (len(points) - 1))] or lengths[-1] or 1.0)
    return Screen(centre, BALL_RADIUS / radius, metric)


def _leading_axes(points: np.ndarray, count: int) -> np.ndarray:
    """Roughly the principal axes, by one step of subspace iteration, but exactly orthonormal."""
    basis = np.eye(count)
    if count < points.shape[1]:
        starts = points[:: len(points) // count][:count] / np.float32(BALL_RADIUS**2)
        basis = np.linalg.qr((points.T @ (points @ starts.T)).astype(np.float64))[0]
        points = points @ basis.astype(np.float32)
    turn = np.linalg.eigh((points.T @ points).astype(np.float64))[1]
    return np.ascontiguousarray((basis @ turn[:, ::-1]).T, np.float32)


def _distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    distances = (-2 * queries) @ points.T
    distances += np.einsum("ij,ij->i", points, points)
    distances += np.einsum("ij,ij->i", queries, queries)[:, None]
    return distances


def _expected_radii(distances: np.ndarray, hit_share: float) -> np.ndarray:
    """Estimate the squared radii that hold a share of the rows, however few are in the sample."""
    rank = hit_share * distances.shape[1]
    nearest = np.maximum(np.sort(distances, axis=1), 1)
    if rank >= 1:
        return nearest[:, min(int(rank), nearest.shape[1]) - 1]
    growth_per_doubling = np.median(nearest[:, 7] / nearest[:, 0]) ** (1 / 3)
    return nearest[:, 0] * growth_per_doubling ** np.log2(rank)
