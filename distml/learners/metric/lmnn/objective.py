"""The LMNN objective: `pull + C push + alpha |L - L0|^2 / s^2`, where L0 is s times the start.

The pull term sums D(i, j) over all targets. That is `trace(L S L')`, with S the scatter of the
target differences, so fixed targets need no passes over rows for it.
"""

from typing import NamedTuple

import numpy as np

from distml.core.span import in_span
from distml.data.lookup import Lookup
from distml.data.rows import Rows
from distml.data.table import Table
from distml.learners.metric.lmnn.hinge import Hinge
from distml.learners.metric.lmnn.sweep import Sweeper
from distml.learners.metric.lmnn.triples import Take
from distml.optim.lbfgs import Objective

_SAMPLE_ROWS = 256


class Scatter(NamedTuple):
    """S is `ordinary + wild' wild`, where the first sums `n_targets` differences.

    The differences of wild rows stay apart, as their squares would round the others away.
    """

    ordinary: np.ndarray
    n_targets: int
    wild: np.ndarray

    @classmethod
    def of(cls, rows: Rows, targets: Rows, wild_rows: np.ndarray) -> "Scatter":
        table, leaf_rows = Table(rows, targets, Rows.arange(len(rows))), 4 * max(256, rows.shape[1])
        return table.reduce(_scatter, Lookup(rows), wild_rows, leaf_rows=leaf_rows, combine=_added)

    def ordinary_pull(self, components: np.ndarray) -> float:
        return float(np.vdot(components @ self.ordinary, components))

    def eigenpairs(self) -> tuple[np.ndarray, np.ndarray]:
        values, axes = np.linalg.eigh(self.ordinary)
        values = np.maximum(values, 0)
        if not len(self.wild):
            return values, axes
        root = np.vstack([self.wild, (axes * np.sqrt(values)).T])
        _, singular_values, directions = np.linalg.svd(root, full_matrices=False)
        return singular_values**2, directions.T


def _scatter(
    block: np.ndarray, targets: np.ndarray, anchors: np.ndarray, take: Take, wild_rows: np.ndarray
) -> Scatter:
    places, slots = np.nonzero(targets >= 0)
    others = targets[places, slots]
    differences = np.subtract(block[places], take(others), dtype=np.float64)
    is_wild = np.isin(anchors[places], wild_rows) | np.isin(others, wild_rows)
    wild, differences[is_wild] = differences[is_wild], 0
    return Scatter(differences.T @ differences, len(differences) - len(wild), wild)


def _added(left: Scatter, right: Scatter) -> Scatter:
    wild = np.vstack([left.wild, right.wild])
    if len(wild) > wild.shape[1]:
        wild = in_span(wild.T).T
    return Scatter(left.ordinary + right.ordinary, left.n_targets + right.n_targets, wild)


def exact_objective(sweeper: Sweeper, components: np.ndarray, C: float, hinge: Hinge) -> float:
    """Return the pull and push terms of every anchor, in float64."""
    losses = sweeper.losses(components, hinge, np.ones(1))
    return float(losses.pull + C * losses.pushes[0])


class Whitened(NamedTuple):
    """The solvers' coordinates: `L = P @ whitening`, in which the quadratic terms are round.

    Those terms are diagonal here: column j of P adds `pulls[j] |P_j|^2` and
    `penalties[j] |P_j - start_j|^2`. `pulls` is None if the working set has the pull term instead.
    `first` is the start, shrunk where wild rows would rule it.
    """

    whitening: np.ndarray
    inverse: np.ndarray
    pulls: np.ndarray | None
    penalties: np.ndarray
    start: np.ndarray
    first: np.ndarray

    @classmethod
    def of(cls, scatter: Scatter, sweeper: Sweeper, start: np.ndarray, weight: float) -> "Whitened":
        """`weight` is alpha / s^2. With a stack of starts, the scatter is that of a typical one."""
        values, axes = scatter.eigenpairs()
        ordinary = values
        if len(scatter.wild):
            ordinary = np.clip(np.sum(axes * (scatter.ordinary @ axes), axis=0), 0, values)
        # An axis on which targets agree may still part the classes: do not stretch it unboundedly.
        few = sweeper.rows.sample(_SAMPLE_ROWS) - sweeper.origin
        floors = 1e-3 * scatter.n_targets * np.median((few @ axes) ** 2, axis=0) + weight
        floors += 1e-12 * (ordinary + floors).max() or 1.0
        curvatures = values + floors
        inverse, whitening = axes * np.sqrt(curvatures), (axes / np.sqrt(curvatures)).T
        is_quadratic = sweeper.targets is not None and start.ndim == 2
        pulls, start = values / curvatures if is_quadratic else None, start @ inverse
        first = start * np.sqrt((ordinary + floors) / curvatures)
        return cls(whitening, inverse, pulls, weight / curvatures, start, first)

    def quadratic(self, parameters: np.ndarray) -> float:
        """Return the pull and the penalty together."""
        return float(np.vdot(parameters * self._pulls, parameters)) + self.penalty(parameters)

    def quadratic_around(self, centre: np.ndarray, weight: float) -> Objective:
        """Return those terms plus `weight |P - centre|^2`, and its gradient, as a parabola."""
        curvatures = self._pulls + self.penalties + weight
        lowest = (self.penalties * self.start + weight * centre) / np.maximum(curvatures, 1e-300)
        floor = self.quadratic(lowest) + weight * np.sum((lowest - centre) ** 2)

        def parabola(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            offset = parameters - lowest
            gradient = offset * (2 * curvatures)
            return floor + np.vdot(gradient, offset) / 2, gradient

        return parabola

    def penalty(self, parameters: np.ndarray) -> float:
        return float(np.sum((parameters - self.start) ** 2 * self.penalties))

    def root_and_matrix_gradient(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the P of least penalty with `P'P = matrix`, and the quadratic terms' gradient.

        With B the start times the penalties, they are `trace(diag(pulls + penalties) M)` minus
        `2 trace sqrt(B M B')`, up to a constant.
        """
        values, axes = np.linalg.eigh(matrix)
        root = (axes * np.sqrt(np.maximum(values, 0))).T
        anchored = self.start * self.penalties
        left, singular_values, right = np.linalg.svd(anchored @ root.T, full_matrices=False)
        turned = left.T @ anchored
        # The slope of the square root is infinite where M is singular.
        floor = 1e-2 * np.linalg.norm(turned @ self.start.T, axis=1) + np.finfo(float).tiny
        gradient = np.diagflat(self._pulls + self.penalties)
        gradient -= turned.T @ (turned / np.maximum(singular_values, floor)[:, None])
        return left @ right @ root, gradient

    @property
    def _pulls(self) -> np.ndarray | float:
        return 0.0 if self.pulls is None else self.pulls
