"""The two ways of improving the metric over a frozen working set.

The set knows nothing of impostors elsewhere, so `damping` keeps each near the point of its sweep.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from distml.learners.metric.lmnn.hinge import (
    MARGIN,
    Hinge,
    Triples,
    loss_and_gradient,
    loss_and_matrix_gradient,
)
from distml.learners.metric.lmnn.objective import Whitened
from distml.optim.lbfgs import lbfgs
from distml.optim.subgradient import first_step_size, projected_subgradient

Loss = Callable[[Triples, np.ndarray, Hinge], tuple[float, np.ndarray]]

_STEPS_BETWEEN_SWEEPS = 20
_ROUNDS_OF_GAINS = 20

# On a parabola of curvature h, a proximal term of weight w leaves `h / (h + w)` of the decrease.
# The weight is `damping` times the objective over |P|^2, and the flattest directions that matter
# are taken to have a tenth of that as their curvature.
_FLATNESS = 10


class Relaxation(NamedTuple):
    """The objective over one working set, around the point `centre` where that was found.

    `triples(loss, P, width)` is the weighted loss of the set's triples, and its gradient.
    """

    space: Whitened
    triples: Callable[[Loss, np.ndarray, float], tuple[float, np.ndarray]]
    centre: np.ndarray
    objective: float


class Allowance(NamedTuple):
    max_steps: int
    damping: float
    tol: float


class Proposal(NamedTuple):
    """A new point. `predicted_decrease` is about how much lower the objective can still go.

    `carry` is whatever the solver wants back in the next round.
    """

    parameters: np.ndarray
    n_steps: int
    predicted_decrease: float
    carry: dict[str, Any]


def by_lbfgs(relaxation: Relaxation, allowance: Allowance, carry: dict[str, Any]) -> Proposal:
    """Minimise over L, with the hinge's corner rounded less and less as the gains shrink."""
    space, centre, width = relaxation.space, relaxation.centre, carry.get("width", MARGIN)
    proximal_weight = allowance.damping * relaxation.objective / np.vdot(centre, centre)
    quadratic, losses = space.quadratic_around(centre, proximal_weight), []

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = quadratic(parameters)
        pushed, push_gradient = relaxation.triples(loss_and_gradient, parameters, width)
        gradient += push_gradient
        losses.append(loss + pushed)
        return losses[-1], gradient

    descent = lbfgs(
        objective,
        centre,
        max_steps=allowance.max_steps,
        tol=allowance.tol / 10,
        memory=carry.get("memory", ()),
    )
    gain, rounding_cost = losses[0] - descent.loss, losses[0] - relaxation.objective
    narrower = width / 3 if gain < 10 * rounding_cost else width
    # The rounded hinge lies above the true one, so its minimum may hide that much more.
    predicted = gain * (1 + _FLATNESS * allowance.damping) + rounding_cost
    carry = {"width": narrower, "memory": descent.memory}
    return Proposal(descent.parameters, max(descent.n_steps, 1), predicted, carry)


def by_subgradient(relaxation: Relaxation, allowance: Allowance, carry: dict[str, Any]) -> Proposal:
    """Take the paper's projected steps on M = L'L."""
    space = relaxation.space

    def objective(matrix: np.ndarray) -> tuple[float, np.ndarray]:
        root, gradient = space.root_and_matrix_gradient(matrix)
        pushed, push_gradient = relaxation.triples(loss_and_matrix_gradient, root, 0)
        return space.quadratic(root) + pushed, gradient + (push_gradient + push_gradient.T) / 2

    n_steps = min(_STEPS_BETWEEN_SWEEPS, allowance.max_steps)
    start = relaxation.centre.T @ relaxation.centre
    longest = first_step_size(start, objective(start)[1]) / (1 / _FLATNESS + allowance.damping)
    step_size = min(carry.get("step_size", np.inf), longest)
    walk = projected_subgradient(objective, start, n_steps=n_steps, step_size=step_size)
    gains = (
        *carry.get("gains", [np.inf] * _ROUNDS_OF_GAINS)[1:],
        relaxation.objective - walk.best_loss,
    )
    # A few rises halve the step to nothing, so it may only change so much from round to round.
    carry = {"step_size": max(4 * walk.step_size, step_size / 2), "gains": gains}
    predicted = sum(gains) * (1 + _FLATNESS * allowance.damping)
    return Proposal(space.root_and_matrix_gradient(walk.best)[0], n_steps, predicted, carry)


SOLVERS = {"lbfgs": by_lbfgs, "subgradient": by_subgradient}
