"""A cheap lower bound on distance, from rows rounded to int16.

A row is centred, pulled into a ball, perhaps projected on a few principal axes, and rounded.
The first three steps never lengthen a distance, and the rounding does so by at most `slack`.
So a pair that the screen rejects is certainly too far apart, whatever the screen was fitted on.
"""

from typing import NamedTuple

import numpy as np

from distml.jit import vector_kernel

SAMPLE_ROWS = 2048
_CENTRING_ROWS = 128

# In int16 units. At this length, products and squared norms still fit in int32.
_BALL_RADIUS = 30_000.0

_AXIS_COUNTS = np.array([8, 12, 16, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192])
N_PROBES = 64


class Screen(NamedTuple):
    centre: np.ndarray
    scale: float
    axes: np.ndarray | None

    @property
    def width(self) -> int:
        """The coordinates in a code, which come in pairs."""
        count = len(self.centre if self.axes is None else self.axes)
        return count + count % 2

    @property
    def slack(self) -> float:
        """The most by which int16 and float32 rounding can lengthen a distance between codes."""
        float_error = (len(self.centre) + 4) * 2.0**-24 * _BALL_RADIUS
        return float(np.sqrt(self.width) * (1 + 2 * float_error) + 1)


def sample_size(shape: tuple[int, ...], n_queries: int) -> int:
    """Count the rows to fit a screen on: many only if the search can repay principal axes."""
    # Finding and applying them takes as long as screening some 4e9 coordinates, or 500 queries.
    is_large = min(n_queries, shape[0]) >= 500 and n_queries * shape[0] * shape[1] >= 4e9
    return SAMPLE_ROWS if is_large else _CENTRING_ROWS


class Probes(NamedTuple):
    """Typical queries, and how far they search."""

    rows: np.ndarray
    squared_radii: np.ndarray


def fit_screen(sample: np.ndarray, wanted: float | Probes) -> Screen:
    """Suit a screen to some queries, or to queries that each find about a share of the rows."""
    few = sample[:: max(1, len(sample) // _CENTRING_ROWS)].astype(np.float64)
    centre = np.sort(few, axis=0)[len(few) // 2]
    lengths = np.sort(np.linalg.norm(few - centre, axis=1))
    radius = 2 * (lengths[int(0.98 * (len(few) - 1))] or lengths[-1] or 1.0)
    screen = Screen(centre, _BALL_RADIUS / radius, None)
    if len(sample) < 3 * _CENTRING_ROWS:
        return screen
    points = _into_ball(sample, screen)
    if isinstance(wanted, Probes):
        queries, reach = _into_ball(wanted.rows, screen), wanted.squared_radii * screen.scale**2
    else:
        step = len(points) // N_PROBES
        queries, points = points[::step], np.delete(points, np.s_[::step], axis=0)
        reach = _expected_reach(_distances(queries, points), wanted)
    return screen._replace(axes=_worthwhile_axes(points, queries, reach))


def encode(rows: np.ndarray, screen: Screen) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows' codes, as int32 pairs of int16, and the codes' squared norms."""
    codes = np.zeros((len(rows), screen.width), np.int16)
    norms = np.empty(len(rows), np.int64)
    step = max(64, 2**17 // rows.shape[1])  # small enough for the floats to stay in the cache
    for start in range(0, len(rows), step):
        points = _into_ball(rows[start : start + step], screen)
        if screen.axes is not None:
            points = points @ screen.axes.T
        _round(points, codes[start:], norms[start:])
    return codes.view(np.int32), norms


def _into_ball(rows: np.ndarray, screen: Screen) -> np.ndarray:
    points = np.empty(rows.shape, np.float32)
    _centre_and_clip(np.ascontiguousarray(rows), screen.centre, screen.scale, points)
    return points


@vector_kernel
def _centre_and_clip(rows: np.ndarray, centre: np.ndarray, scale: float, out: np.ndarray) -> None:
    for row in range(len(rows)):
        squared = 0.0
        for column in range(len(centre)):
            squared += (rows[row, column] - centre[column]) ** 2
        factor = min(scale, _BALL_RADIUS / np.sqrt(squared))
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


def _worthwhile_axes(
    points: np.ndarray, queries: np.ndarray, reach: np.ndarray
) -> np.ndarray | None:
    """Return the leading axes with the least cost of screening and confirming, if any beat all."""
    n_columns = points.shape[1]
    counts = _AXIS_COUNTS[min(0.7 * n_columns, len(points)) >= _AXIS_COUNTS]
    if not len(counts):
        return None
    axes = _leading_axes(points, counts[-1])
    turned_queries, turned = queries @ axes.T, points @ axes.T

    def share_within(distances: np.ndarray) -> float:
        return float(np.mean(distances < reach[:, None]))

    hits = share_within(_distances(queries, points))  # these pass any screen
    passed = [share_within(_distances(turned_queries[:, :m], turned[:, :m])) for m in counts]
    # Confirming one survivor in float64 takes as long as screening this many coordinates.
    costs = counts + (5000 + 15 * n_columns) * (np.array(passed) - hits)
    # A few probes miss the rare queries that let most rows through, so a small gain is not real.
    return axes[: counts[np.argmin(costs)]] if min(costs) < 0.7 * n_columns else None


def _leading_axes(points: np.ndarray, count: int) -> np.ndarray:
    """Roughly the principal axes, by one step of subspace iteration, but exactly orthonormal."""
    starts = points[:: len(points) // count][:count] / _BALL_RADIUS**2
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
