"""The LMNN objective: `pull + C push + alpha |L - L0|^2 / s^2`, where L0 is s times the start.

The pull term sums D(i, j) over all targets. That is `trace(L S L')`, with S the scatter of the
target differences, so only the push term needs passes over rows.
"""

from collections.abc import Callable, Iterable
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from distml.data.passes import fold, total
from distml.learners.metric.lmnn.hinge import Hinge, Triples
from distml.learners.metric.lmnn.sweep import Piece, Sweeper
from distml.learners.metric.lmnn.triples import METRIC_SHIFT, Shard
from distml.optim.lbfgs import Objective
from distml.runtime.parts import Call, Part

Push = Callable[[Triples, np.ndarray, Hinge], tuple[float, np.ndarray]]

_SCALE_ANCHORS = 256, 1024
_SCALE_OCTAVES = 5


def target_scatter(sweeper: Sweeper, n_metrics: int = 1) -> np.ndarray:
    """Return S, or with several metrics a stack of one for each."""
    parts = [Call(_scatters, s, sweeper.points(s), n_metrics) for s in sweeper.shards()]
    return total(parts)[0 if n_metrics == 1 else slice(None)]


def _scatters(shard: Shard, members: np.ndarray, n_metrics: int) -> np.ndarray:
    scatters = np.zeros((n_metrics, members.shape[1], members.shape[1]))
    metrics = shard.members[: len(shard.targets)] >> METRIC_SHIFT
    for metric, column in product(np.unique(metrics), shard.targets.T):
        anchors = np.flatnonzero((column >= 0) & (metrics == metric))
        differences = np.subtract(members[anchors], members[column[anchors]], dtype=np.float64)
        scatters[metric] += differences.T @ differences
    return scatters


def pull(components: np.ndarray, scatter: np.ndarray) -> float:
    return float(np.vdot(components @ scatter, components))


def exact_objective(sweeper: Sweeper, components: np.ndarray, C: float, hinge: Hinge) -> float:
    """Return the pull and push terms over all triples, in float64."""
    pushed = sweeper.push_losses(sweeper.shards(), components, hinge, np.ones(1))[0]
    return pull(components, target_scatter(sweeper)) + C * float(pushed)


def best_scale(
    sweeper: Sweeper,
    start: np.ndarray,
    scatter: np.ndarray,
    C: float,
    hinge: Hinge,
    order: np.ndarray,
) -> float:
    """Return the s, with s^2 a power of two over the mean target distance, that suits `start`.

    The objective is convex in s^2 and a small s makes nearly every pair an impostor, so smaller
    values are only swept for while they keep winning. `order` is the anchors, shuffled.
    """
    anchors = order[: np.clip(len(order) // 8, *_SCALE_ANCHORS)]
    shards, pulled = sweeper.shards(anchors), pull(start, scatter)
    spread = np.sum(np.var(sweeper.sample, axis=0, dtype=float) * np.sum(start**2, axis=0))
    typical = pulled / max(int(np.sum(sweeper.targets >= 0)), 1)
    if typical <= 1e-20 * spread:  # the targets are duplicates, up to rounding
        typical = spread or 1.0
    if typical < 1e-64:  # the metric would overflow float32
        raise ValueError(
            f"rows are only about {typical**0.5:.0e} from their targets; scale them up"
        )
    for lowest in range(0, -_SCALE_OCTAVES - 1, -1):
        gains = 2.0 ** np.arange(lowest, _SCALE_OCTAVES) / typical
        pushed = sweeper.push_losses(shards, start, hinge, gains) * len(order) / len(anchors)
        if best := np.argmin(gains * pulled + C * pushed):
            break
    return float(np.sqrt(gains[best]))


class Whitened(NamedTuple):
    """The solvers' coordinates: `L = P @ whitening`, in which the quadratic terms are round.

    Those terms are diagonal here: column j of P adds `pulls[j] |P_j|^2` and
    `springs[j] |P_j - start_j|^2`.
    """

    whitening: np.ndarray
    inverse: np.ndarray
    pulls: np.ndarray
    springs: np.ndarray
    start: np.ndarray

    @classmethod
    def of(
        cls, scatter: np.ndarray, sweeper: Sweeper, start: np.ndarray, stiffness: float
    ) -> "Whitened":
        """`stiffness` is alpha / s^2."""
        values, axes = np.linalg.eigh(scatter)
        values = np.maximum(values, 0)[..., None, :]
        # An axis on which targets agree may still part the classes: do not stretch it unboundedly.
        few = sweeper.sample[:: len(sweeper.sample) // 256 + 1] - sweeper.origin
        n_targets = sweeper.targets.size * values.shape[-1] / values.size
        floors = 1e-3 * n_targets * np.median((few @ axes) ** 2, axis=-2, keepdims=True)
        curvatures = values + floors + stiffness
        curvatures += 1e-12 * curvatures.max() or 1.0
        inverse = axes * np.sqrt(curvatures)
        whitening = (axes / np.sqrt(curvatures)).mT
        return cls(whitening, inverse, values / curvatures, stiffness / curvatures, start @ inverse)

    def quadratic(self, parameters: np.ndarray) -> float:
        """Return the pull and the penalty together."""
        return float(np.vdot(parameters * self.pulls, parameters)) + self.penalty(parameters)

    def quadratic_around(self, centre: np.ndarray, stiffness: float) -> Objective:
        """Return those terms plus `stiffness |P - centre|^2`, and its gradient, as a parabola."""
        curvatures = self.pulls + self.springs + stiffness
        lowest = (self.springs * self.start + stiffness * centre) / np.maximum(curvatures, 1e-300)
        floor = self.quadratic(lowest) + stiffness * np.sum((lowest - centre) ** 2)

        def parabola(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            offset = parameters - lowest
            gradient = offset * (2 * curvatures)
            return floor + np.vdot(gradient, offset) / 2, gradient

        return parabola

    def penalty(self, parameters: np.ndarray) -> float:
        return float(np.sum((parameters - self.start) ** 2 * self.springs))

    def root_and_matrix_gradient(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the P of least penalty with `P'P = matrix`, and the quadratic terms' gradient.

        With B the start times the springs, they are `trace(diag(pulls + springs) M)` minus
        `2 trace sqrt(B M B')`, up to a constant.
        """
        values, axes = np.linalg.eigh(matrix)
        root = (axes * np.sqrt(np.maximum(values, 0))).T
        anchored = self.start * self.springs
        left, singular_values, right = np.linalg.svd(anchored @ root.T, full_matrices=False)
        turned = left.T @ anchored
        # The slope of the square root is infinite where M is singular.
        floor = 1e-2 * np.linalg.norm(turned @ self.start.T, axis=1) + np.finfo(float).tiny
        gradient = np.diagflat(self.pulls + self.springs)
        gradient -= turned.T @ (turned / np.maximum(singular_values, floor)[:, None])
        return left @ right @ root, gradient


def push_pass(
    working_set: list[Part], push: Push, components: np.ndarray, hinge: Hinge
) -> tuple[float, np.ndarray]:
    """Sum a push term and its gradient over a working set."""
    single = components.astype(np.float32)
    return total([Call(_push_pieces, part, push, single, hinge) for part in working_set])


def _push_pieces(
    pieces: Iterable[Piece], push: Push, components: np.ndarray, hinge: Hinge
) -> tuple[float, np.ndarray]:
    terms = (push(piece.triples, components, hinge) for piece in pieces if piece.triples)
    first = next(terms, (0.0, np.zeros_like(components)))
    return fold(chain([first], terms))
