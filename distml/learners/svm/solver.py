"""One exact binary SVM on rows in memory. `smo.py` states the dual and names its terms.

SMO improves a working set: the rows on the margin, and the worst violators. The weights that it
changed then update every row's residual, and the two alternate until the gap has closed.
"""

from typing import NamedTuple

import numpy as np

from distml.kernels.jit import vector_kernel
from distml.learners.svm.gram import Gram
from distml.learners.svm.smo import barriers, smo

_FEWEST_WORKING = 384

# A working set is solved to this share of the whole gap, as the other rows will upset it again.
_SHARE_OF_GAP = 0.1

# A working set is renewed after so many steps a row, solved or not.
_STEPS_PER_ROW = 50

# After so many steps on all the rows, it may be clear that few of them matter.
_STEPS_ON_ALL = 1000

# A smaller gap is lost in rounding, and a larger one may leave no support vector.
_TOL_RANGE = (1e-9, 1.0)


class Machine(NamedTuple):
    """The function `sum_j weights[j] k(x, row support[j]) + intercept`, and its objective."""

    support: np.ndarray
    weights: np.ndarray
    intercept: float
    objective: float


def solve(gram: Gram, bounds: np.ndarray, tol: float, start: Machine | None = None) -> Machine:
    """Separate a class from the rest. An earlier machine on some of the rows gives a head start."""
    if start is not None and _needs_all_rows(
        np.sum(start.weights != bounds[start.support]), bounds
    ):
        gram.fill()
    dual, tol = _Dual(gram, bounds, start), float(np.clip(tol, *_TOL_RANGE))
    if start is not None:
        working = start.support
    else:  # all rows violate equally
        size = len(bounds) if gram.is_filled else min(_FEWEST_WORKING, gram.most_working)
        working = spread_rows(bounds > 0, size)
        dual.improve(working, tol if size >= len(bounds) else _SHARE_OF_GAP)
    while True:
        highest, lowest, n_on_margin = dual.survey()
        if (gap := highest - lowest) <= tol:
            break
        if _needs_all_rows(n_on_margin, bounds) and gram.fill():
            working, goal = np.arange(len(bounds)), tol
        else:
            working = _next_working_set(working, dual.rising, dual.falling, gram.most_working)
            goal = max(tol / 2, _SHARE_OF_GAP * gap)
        if not dual.improve(working, goal):
            break
    return dual.machine()


def _needs_all_rows(n_on_margin: int | np.integer, bounds: np.ndarray) -> bool:
    """With a third of the rows on the margin, no smaller working set than all would last."""
    return 3 * max(int(n_on_margin), _FEWEST_WORKING // 2) > len(bounds)


class _Dual:
    """Every row's weight and residual.

    `rising` and `falling` are the residuals, with -inf or inf where a weight cannot go that way.
    """

    def __init__(self, gram: Gram, bounds: np.ndarray, start: Machine | None) -> None:
        self.gram, self.bounds = gram, bounds
        self.weights, self.residuals = np.zeros(len(bounds)), np.sign(bounds)
        self.rising, self.falling = np.empty((2, len(bounds)))
        if start is not None:
            self.weights[start.support] = start.weights
            self.residuals -= gram.times(start.support, start.weights)

    def improve(self, working: np.ndarray, tol: float) -> bool:
        """Narrow the gap among some rows towards `tol`, and tell whether anything moved."""
        kernel = self.gram.among(working)
        if len(working) == len(self.bounds):
            return smo(kernel, self.bounds, self.weights, self.residuals, tol, _STEPS_ON_ALL) > 0
        bounds, before, residuals = (
            v[working] for v in (self.bounds, self.weights, self.residuals)
        )
        weights = before.copy()
        n_steps = smo(kernel, bounds, weights, residuals, tol, _STEPS_PER_ROW * len(working))
        moved = weights != before
        self.residuals -= self.gram.times(working[moved], (weights - before)[moved])
        self.weights[working], self.residuals[working] = weights, residuals
        return n_steps > 0

    def survey(self) -> tuple[float, float, int]:
        """Renew `rising` and `falling`. Return the gap's two ends, and the rows on the margin."""
        return _survey(self.bounds, self.weights, self.residuals, self.rising, self.falling)

    def machine(self) -> Machine:
        """The intercept is the residual of the rows on the margin, or else is midway in the gap."""
        highest, lowest, n_on_margin = self.survey()
        support = np.flatnonzero(self.weights)
        weights, residuals, bounds = (
            v[support] for v in (self.weights, self.residuals, self.bounds)
        )
        intercept = residuals[weights != bounds].mean() if n_on_margin else (highest + lowest) / 2
        objective = weights @ (np.sign(bounds) + residuals) / 2
        return Machine(support, weights, float(intercept), float(objective))


@vector_kernel
def _survey(
    bounds: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    rising: np.ndarray,
    falling: np.ndarray,
) -> tuple[float, float, int]:
    highest, lowest, n_on_margin = -np.inf, np.inf, 0
    for row in range(len(bounds)):
        no_rise, no_fall = barriers(weights[row], bounds[row])
        rising[row], falling[row] = residuals[row] - no_rise, residuals[row] + no_fall
        highest, lowest = max(highest, rising[row]), min(lowest, falling[row])
        n_on_margin += no_rise == no_fall == 0
    return highest, lowest, n_on_margin


def _next_working_set(
    last: np.ndarray, rising: np.ndarray, falling: np.ndarray, most: int
) -> np.ndarray:
    """Keep the last set's rows on the margin, against zigzags, and add the worst violators."""
    on_margin = last[rising[last] == falling[last]]
    size = min(max(2 * len(on_margin), _FEWEST_WORKING), most, len(rising))
    kept = _evenly(on_margin, min(len(on_margin), 3 * size // 4))
    rising[kept], falling[kept] = -np.inf, np.inf
    count = max(1, (size - len(kept)) // 2)
    worst = [np.argpartition(values, count)[:count] for values in (-rising, falling)]
    is_working = np.zeros(len(rising), bool)
    is_working[np.concatenate([kept, *worst])] = True
    return np.flatnonzero(is_working)


def spread_rows(inside: np.ndarray, size: int) -> np.ndarray:
    """Pick `size` evenly spaced rows, a quarter or more from each side if it has that many."""
    if len(inside) <= size:
        return np.arange(len(inside))
    few, many = sorted((np.flatnonzero(inside), np.flatnonzero(~inside)), key=len)
    n_few = min(len(few), max(1, size // 4, size * len(few) // len(inside)))
    return np.sort(np.concatenate([_evenly(few, n_few), _evenly(many, size - n_few)]))


def _evenly(indices: np.ndarray, size: int) -> np.ndarray:
    return indices[np.arange(size) * len(indices) // size]
