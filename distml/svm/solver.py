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
    if machine is None:
        working = spread_rows(stakes > 0, _FIRST_ROWS)
        machine = _solve_subset(points, stakes, working, settings)
    else:
        working = machine.support
    for n_rounds in count():
        if len(working) == len(points):
            break
        scores = margins(points, stakes, points[machine.support], machine, 1.0, settings.tol)
        is_new = np.ones(len(points), bool)
        is_new[working] = False
        n_violators = np.count_nonzero(scores[is_new] < 1 - settings.tol)
        if not n_violators:
            break
        kept = machine.support if n_rounds < FORGETFUL_ROUNDS else working
        working = _with_worst_rows(kept, scores, int(n_violators))
        machine = _solve_subset(points, stakes, working, settings)
    return machine


def spread_rows(inside: np.ndarray, size: int) -> np.ndarray:
    """Pick `size` evenly spaced rows, a quarter or more from each side if it has that many."""
    if len(inside) <= size:
        return np.arange(len(inside))
    few, many = sorted((np.flatnonzero(inside), np.flatnonzero(~inside)), key=len)
    n_few = min(len(few), max(1, size // 4, size * len(few) // len(inside)))
    picks = [
        side[np.arange(n) * len(side) // n] for side, n in [(few, n_few), (many, size - n_few)]
    ]
    return np.sort(np.concatenate(picks))


def _with_worst_rows(kept: np.ndarray, scores: np.ndarray, n_violators: int) -> np.ndarray:
    """Add the rows that are inside the margin or near it, worst first."""
    is_candidate = scores < _NEAR_MARGIN
    is_candidate[kept] = False
    candidates = np.flatnonzero(is_candidate)
    room = max(_FIRST_ROWS, min(2 * len(kept), len(kept) // 4 + 2 * n_violators))
    return np.union1d(kept, candidates[np.argsort(scores[candidates], kind="stable")[:room]])


def _solve_subset(
    points: np.ndarray, stakes: np.ndarray, working: np.ndarray, settings: Settings
) -> Machine:
    subset, stakes = points[working], stakes[working]
    # A float64 kernel, and as much again as LIBSVM's float32 cache of it can take.
    if 12 * len(subset) ** 2 <= settings.kernel_bytes:
        tolerance = settings.tol / float(np.linalg.norm(stakes))  # no weight exceeds its stake
        kernel = gaussian_kernel(subset, subset, 1.0, tolerance)
        machine = libsvm(kernel, stakes, settings, "precomputed")
    else:
        machine = libsvm(subset, stakes, settings, "rbf")
    return machine._replace(support=working[machine.support])
