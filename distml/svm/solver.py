"""One exact binary SVM on rows in memory, by LIBSVM on a working set that a sweep corrects.

A row's *stake* is its cost C, positive if it is in the class and negative if it is not.
"""

from itertools import count
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from distml.tiles.dense import Metric, distance_tiles, exponentiate, gaussian_kernel, pack

# Up to this many rows, LIBSVM is quicker on them all than in several rounds.
_FIRST_ROWS = 400

# Rows this little beyond the margin often end up on it.
_NEAR_MARGIN = 1.3

# A solution only serves to pick rows, and may be rough, until the violators left are this small
# a share of its support vectors.
_ROUGH_TOL, _FEW_VIOLATORS = 0.2, 0.1

# Later rounds only add rows, so that they cannot go round in circles.
FORGETFUL_ROUNDS = 8


class Settings(NamedTuple):
    """LIBSVM's tolerance, and the room for one class's kernel."""

    tol: float
    kernel_bytes: int


class Machine(NamedTuple):
    """The function `sum_j weights[j] k(x, row support[j]) + intercept`."""

    support: np.ndarray
    weights: np.ndarray
    intercept: float


def kernel_sums(
    queries: np.ndarray,
    vectors: np.ndarray,
    weights: np.ndarray,
    metric: Metric = 1.0,
    tol: float = 0.0,
) -> np.ndarray:
    """Return `kernel(queries, vectors) @ weights`, in float32 if that is good to about `tol`."""
    packed = pack(vectors, metric, tol / (float(np.linalg.norm(weights)) or 1.0))
    weights = weights.astype(packed.factors.dtype, copy=False)
    sums = np.empty((len(queries), *weights.shape[1:]))
    for strip, tile in distance_tiles(queries, packed):
        sums[strip] = exponentiate(tile) @ weights
    return sums


def margins(
    rows: np.ndarray,
    stakes: np.ndarray,
    vectors: np.ndarray,
    machine: Machine,
    metric: Metric,
    tol: float,
) -> np.ndarray:
    """Return each row's output, signed so that it is 1 or more where the row costs nothing."""
    outputs = kernel_sums(rows, vectors, machine.weights, metric, tol) + machine.intercept
    return outputs * np.sign(stakes)


def dual_objective(vectors: np.ndarray, weights: np.ndarray, tol: float) -> float:
    """Return `sum |w| - w'Kw / 2`, which at the optimum equals the primal objective."""
    sums = kernel_sums(vectors, vectors, weights, 1.0, tol)
    return float(np.abs(weights).sum() - weights @ sums / 2)


def libsvm(values: np.ndarray, stakes: np.ndarray, settings: Settings, kernel: str) -> Machine:
    """Solve the whole dual, given a "precomputed" kernel or the points of an "rbf" one."""
    spare_bytes = settings.kernel_bytes - (values.nbytes if kernel == "precomputed" else 0)
    svc = SVC(
        kernel=kernel,
        gamma=1.0,
        tol=settings.tol,
        cache_size=max(spare_bytes, 1) / 2**20,
        random_state=0,  # unused, but None would draw from NumPy's global generator
    )
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svc.fit(values, stakes > 0, sample_weight=np.abs(stakes))
    return Machine(svc.support_.astype(np.intp), svc.dual_coef_[0], float(svc.intercept_[0]))


def solve(
    points: np.ndarray, stakes: np.ndarray, settings: Settings, machine: Machine | None = None
) -> Machine:
    """Separate the points of a class from the rest, under the kernel `exp(-|a - b|^2)`.

    An earlier `machine` on some of the same points gives a head start.
    """
    rough = settings._replace(tol=max(settings.tol, _ROUGH_TOL))
    if machine is None:
        working = spread_rows(stakes > 0, _FIRST_ROWS)
        if len(working) == len(points):
            return _solve_subset(points, stakes, working, settings)
        machine = _solve_subset(points, stakes, working, rough)
    working, current = machine.support, rough
    for n_rounds in count():
        scores = margins(points, stakes, points[machine.support], machine, 1.0, current.tol)
        n_violators = int(np.count_nonzero(np.delete(scores, working) < 1 - current.tol))
        if current is settings and not n_violators:
            break
        kept = machine.support if n_rounds < FORGETFUL_ROUNDS else working
        working = _next_working_set(kept, scores, n_violators, settings)
        if len(working) == len(points):
            return _solve_subset(points, stakes, working, settings)
        if n_violators <= _FEW_VIOLATORS * len(kept) or not _kernel_fits(len(working), settings):
            current = settings
        machine = _solve_subset(points, stakes, working, current)
    return machine


def spread_rows(inside: np.ndarray, size: int) -> np.ndarray:
    """Pick `size` evenly spaced rows, a quarter or more from each side if it has that many."""
    if len(inside) <= size:
        return np.arange(len(inside))
    few, many = sorted((np.flatnonzero(inside), np.flatnonzero(~inside)), key=len)
    n_few = min(len(few), max(1, size // 4, size * len(few) // len(inside)))
    return np.union1d(_evenly(few, n_few), _evenly(many, size - n_few))


def _evenly(indices: np.ndarray, size: int) -> np.ndarray:
    return indices[np.arange(size) * len(indices) // size]


def _next_working_set(
    kept: np.ndarray, scores: np.ndarray, n_violators: int, settings: Settings
) -> np.ndarray:
    """Add the rows that are inside the margin or near it, worst first.

    If there are too many, they are taken evenly by rank, as the very worst tend to lie together.
    """
    candidates = np.setdiff1d(np.flatnonzero(scores < _NEAR_MARGIN), kept, assume_unique=True)
    room = max(_FIRST_ROWS, min(2 * len(kept), len(kept) // 4 + 2 * n_violators))
    ranked = candidates[np.argsort(scores[candidates], kind="stable")]
    added = _evenly(ranked[:n_violators], room) if n_violators > room else ranked[:room]
    working = np.union1d(kept, added)
    if _kernel_fits(len(working), settings):
        return working
    # LIBSVM's own kernel is slow, so leave no cause for another round.
    working = np.union1d(kept, candidates)
    return working if 2 * len(working) < len(scores) else np.arange(len(scores))


def _kernel_fits(n_rows: int, settings: Settings) -> bool:
    """Count a float64 kernel, and half of it again in LIBSVM's float32 cache."""
    return 10 * n_rows**2 <= settings.kernel_bytes


def _solve_subset(
    points: np.ndarray, stakes: np.ndarray, working: np.ndarray, settings: Settings
) -> Machine:
    subset, stakes = points[working], stakes[working]
    if _kernel_fits(len(subset), settings):
        tolerance = settings.tol / float(np.linalg.norm(stakes))  # no weight exceeds its stake
        kernel = gaussian_kernel(subset, subset, 1.0, tolerance)
        machine = libsvm(kernel, stakes, settings, "precomputed")
    else:
        machine = libsvm(subset, stakes, settings, "rbf")
    return machine._replace(support=working[machine.support])
